"""The prior with a learned correction, inside the user's limits. docs/residual.md explains each part."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.policies.base import ACTION, COMMAND, NEXT_STATE, NOISE, OBSERVATION, PROPOSED, STATE, TAKEOVER, Policy
from twbr_rllib.policies.gaussian import Array
from twbr_rllib.policies.imported import session_of, zero_state
from twbr_rllib.policies.limits import Limits
from twbr_rllib.policies.residual_parts import ResidualParts


@dataclass(frozen=True, eq=False)
class ResidualPolicy(ResidualParts):
    """With no correction it is the prior, held to the limits."""

    @cached_property
    def hash(self) -> str:
        digest = hashlib.sha256(self.prior.hash.encode())
        for field in fields(self)[1:]:
            for part in _leaves(getattr(self, field.name)):
                digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
        return digest.hexdigest()[:16]

    @cached_property
    def graph(self) -> bytes:
        """All but the prior, whose `command` is an input. Every episode is played by this ONNX model."""
        from twbr_rllib.policies.residual_graph import correction_graph  # `onnx` is slow to load

        return correction_graph(self)

    def start_episode(self, rng: np.random.Generator) -> "Steering":
        return Steering(self, rng)


class Steering:
    """One episode's `Act`, which remembers what the prior, the correction and the shield each did."""

    def __init__(self, policy: ResidualPolicy, rng: np.random.Generator) -> None:
        self._command_at, self._correct = policy.prior.start_episode(rng), Corrector(policy)
        self._noise = smooth_noise(_white_noise(rng, len(policy.action_low)), policy.smoothness)
        self._is_noisy = policy.noise is not None

    def __call__(self, observation: Array) -> Array:
        command = np.asarray(self._command_at(observation), np.float32)
        if not np.isfinite(command).all():
            return command  # the graph would hold the last action, and a run must end instead
        return self._correct(observation, command, next(self._noise) if self._is_noisy else None)

    def columns(self) -> dict[str, NDArray]:
        return self._correct.columns()


class Corrector:
    """Runs a policy's graph along one episode, on the commands that it is given."""

    def __init__(self, policy: ResidualPolicy) -> None:
        self._session = session_of(policy.graph)
        self._state = zero_state(self._session)
        self._outputs = [ACTION, PROPOSED, TAKEOVER] + [NEXT_STATE] * bool(self._state)
        self._steps: list[tuple[Array, Array, bool]] = []

    def __call__(self, observation: Array, command: Array, noise: Array | None) -> Array:
        inputs = {OBSERVATION: observation[None], COMMAND: command[None], **self._state}
        if noise is not None:
            inputs[NOISE] = noise[None]
        action, proposed, takeover, *state = self._session.run(self._outputs, inputs)
        self._state = dict(zip([STATE], state, strict=False))
        self._steps.append((command, proposed[0], bool(takeover[0, 0])))
        return action[0]

    def columns(self) -> dict[str, NDArray]:
        """Those of `Transitions` for the steps so far."""
        by_column = map(np.array, zip(*self._steps, strict=True))
        return dict(zip(("commands", "corrections", "takeovers"), by_column, strict=True))


def smooth_noise(white: Iterator[Array], smoothness: float) -> Iterator[Array]:
    """Still standard normal, with that correlation from one step to the next."""
    noise, fresh_share = next(white), math.sqrt(1 - smoothness**2)
    yield noise
    for fresh in white:
        yield (noise := smoothness * noise + fresh_share * fresh)


def uncorrected(policy: Policy) -> Policy:
    """A prior without the limits that a run has put around it."""
    return policy.prior if isinstance(policy, ResidualPolicy) and policy.correction is None else policy


def controller_of(policy: Policy) -> Policy:
    """What is left under every correction."""
    return controller_of(policy.prior) if isinstance(policy, ResidualPolicy) else policy


def limits_of(policy: Policy) -> Limits | None:
    """None unless it has one on an observation."""
    return policy.limits if isinstance(policy, ResidualPolicy) and policy.limits.sides else None


def unchanged(policy: Policy) -> Policy:
    """Without what only watches its episodes for a crossed limit."""
    return unchanged(policy.prior) if isinstance(policy, ResidualPolicy) and not policy.changes_commands else policy


def on_controller(policy: Policy, controller: Policy) -> Policy:
    """The same corrections, on top of `controller`."""
    if not isinstance(policy, ResidualPolicy):
        return controller
    return replace(policy, prior=on_controller(policy.prior, controller))


def _white_noise(rng: np.random.Generator, size: int) -> Iterator[Array]:
    while True:
        yield rng.standard_normal(size, np.float32)


def _leaves(value: Any) -> Iterator[Any]:
    if is_dataclass(value):
        value = tuple(getattr(value, field.name) for field in fields(value))
    if isinstance(value, tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value
