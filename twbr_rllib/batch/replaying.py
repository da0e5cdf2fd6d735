"""What a policy would have done along a logged episode, by the graphs that were handed out."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.policies.base import ACTION, COMMAND, NEXT_STATE, NOISE, OBSERVATION, PROPOSED, STATE, TAKEOVER, Policy
from twbr_rllib.policies.gaussian import Array
from twbr_rllib.policies.imported import session_of, zero_state
from twbr_rllib.policies.onnx_file import has_a_graph, onnx_of
from twbr_rllib.policies.residual import ResidualPolicy
from twbr_rllib.records.transitions import Transitions


class Replayed(NamedTuple):
    """For each step, as in `Transitions`."""

    actions: Array
    commands: Array
    corrections: Array
    takeovers: NDArray[np.bool_]


def inputs_of(episode: Transitions) -> Array:
    """For each step: the observation, the controller's command, the last action, and a 1 if there was one."""
    commands = episode.actions if episode.commands is None else episode.commands
    last = np.pad(episode.actions[:-1], ((1, 0), (0, 0)))
    return np.column_stack([episode.observations, commands, last, np.arange(len(episode)) > 0]).astype(np.float32)


@dataclass(frozen=True)
class Replayer:
    prior_graph: bytes | None  # of all that lies under the correction; None for the user's controller alone
    correction_graph: bytes | None
    action_size: int

    @classmethod
    def of(cls, policy: Policy, action_size: int) -> Self:
        prior, correction = (policy.prior, policy.graph) if isinstance(policy, ResidualPolicy) else (policy, None)
        return cls(onnx_of(prior) if has_a_graph(prior) else None, correction, action_size)

    @property
    def has_memory(self) -> bool:
        return self.prior_graph is not None and bool(zero_state(session_of(self.prior_graph)))

    def __call__(self, inputs: Array, noise: Array) -> Replayed:
        """A correction is given the logged last action, so that one step's rounding reaches no later step."""
        observations, commands, state = np.split(inputs, [-2 * self.action_size - 1, -self.action_size - 1], axis=1)
        given = {OBSERVATION: observations, NOISE: noise[: len(inputs)], COMMAND: commands}
        if self.prior_graph is not None:
            [commands] = _run(self.prior_graph, given, [ACTION])
        if self.correction_graph is None:
            return Replayed(commands, commands, np.zeros_like(commands), np.zeros(len(commands), bool))
        given |= {COMMAND: commands, STATE: state}
        actions, proposed, takeovers = _run(self.correction_graph, given, [ACTION, PROPOSED, TAKEOVER])
        return Replayed(actions, commands, proposed, takeovers[:, 0] > 0)


def _run(graph: bytes, given: dict[str, Array], outputs: list[str]) -> list[Array]:
    """Step by step, if it takes one row at a time or has a state that is not given."""
    session, steps = session_of(graph), len(given[OBSERVATION])
    ports, state = session.get_inputs(), {} if STATE in given else zero_state(session)
    batch, parts = 1 if state or ports[0].shape[0] == 1 else steps, []
    for at in range(0, steps, batch):
        feed = {port.name: given[port.name][at : at + batch] for port in ports if port.name not in state}
        parts.append(session.run(outputs + [NEXT_STATE] * len(state), feed | state))
        state = dict.fromkeys(state, parts[-1][-1])
    return [np.concatenate(column) for column in zip(*parts, strict=True)][: len(outputs)]
