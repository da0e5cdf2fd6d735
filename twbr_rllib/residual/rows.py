"""The plant with its prior in the loop, as rows: a state holds the prior's command, and an action is a correction."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from twbr_rllib.errors import InputError
from twbr_rllib.nets.rows import PackedRows, Scaling
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.external import ExternalPolicy
from twbr_rllib.policies.gaussian import Array
from twbr_rllib.policies.limits import Limits
from twbr_rllib.policies.residual import controller_of
from twbr_rllib.records.transitions import Transitions

_TRIED_STEPS = 200


class LoopState(NamedTuple):
    """Observations are standardised, and the others lie in [-1, 1]. All may have leading axes."""

    observations: Tensor
    commands: Tensor
    last_actions: Tensor  # with no columns, unless the action's change is limited

    @property
    def joined(self) -> Tensor:
        return torch.cat(self, dim=-1)

    def at(self, rows: Tensor | slice) -> "LoopState":
        return LoopState(*(part[rows] for part in self))


@dataclass(frozen=True)
class LoopRows:
    plant: PackedRows  # what the system did, as a run without a correction sees it
    commands: Tensor
    next_commands: Tensor
    last_actions: Tensor
    corrections: Tensor  # as proposed, in half action ranges
    takeovers: Tensor

    def __len__(self) -> int:
        return len(self.plant)

    def __getitem__(self, rows: slice | Tensor) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    @property
    def states(self) -> LoopState:
        return LoopState(self.plant.observations, self.commands, self.last_actions)

    @property
    def next_states(self) -> LoopState:
        actions = self.plant.actions[..., : self.last_actions.shape[-1]]
        return LoopState(self.plant.next_observations, self.next_commands, actions)

    @classmethod
    def concatenate(cls, parts: "list[LoopRows]") -> Self:
        plants, *others = zip(*(vars(part).values() for part in parts), strict=True)
        plant = PackedRows(torch.cat([each.packed for each in plants]), plants[0].observation_size)
        return cls(plant, *map(torch.cat, others))


def loop_rows(episodes: Transitions, rows: NDArray[np.intp], scaling: Scaling, limits: Limits) -> LoopRows:
    """Those rows of episodes that have their `commands`. An episode's last command stands for the one after it too."""
    assert episodes.commands is not None
    own, earlier = episodes[rows], episodes[np.maximum(rows - 1, 0)]
    is_first = earlier.terminations | earlier.truncations | (rows == 0)
    following = np.minimum(rows + ~(own.terminations | own.truncations), len(episodes) - 1)
    plant, half_range = scaling.pack(own), (scaling.action_high - scaling.action_low) / 2
    commands, next_commands, last_actions = (
        scaling.to_unit(torch.tensor(each))
        for each in (
            episodes.commands[rows],
            episodes.commands[following],
            np.where(is_first[:, None], episodes.commands[rows], earlier.actions),
        )
    )
    return LoopRows(
        plant,
        commands,
        next_commands,
        last_actions[:, : 0 if limits.action_change is None else None],
        plant.actions - commands if own.corrections is None else torch.tensor(own.corrections) / half_range,
        torch.zeros(len(own)) if own.takeovers is None else torch.tensor(own.takeovers).float(),
    )


def with_commands(episode: Transitions, prior: Policy) -> Transitions:
    """What `prior` would have commanded at each step, had it seen this episode from its start.

    Where it cannot be asked, the logged actions stand for its commands.
    """
    if episode.commands is not None and isinstance(controller_of(prior), ExternalPolicy):
        return episode
    commands = _replayed(prior, episode.observations)
    commands = np.array(episode.actions) if commands is None else commands
    if episode.commands is not None and np.allclose(episode.commands, commands):
        return episode
    return replace(episode, commands=commands, corrections=None, takeovers=None)


def require_repeatable(name: str, prior: Policy, offline: Transitions) -> None:
    """A memory that outlives an episode would be wound up by the old logs, and would tie one episode to the next."""
    observations = offline.observations[: np.append(offline.episode_starts(), len(offline))[1]][:_TRIED_STEPS]
    first, again = (_replayed(prior, observations) for _ in range(2))
    if first is not None and again is not None and not np.allclose(first, again, rtol=1e-4):
        raise InputError(
            f"The prior `{name}` gave other commands when it met the same episode again. It must start each episode "
            "afresh, and draw no random numbers. Give a class, of which each episode gets a new instance."
        )


def _replayed(prior: Policy, observations: Array) -> Array | None:
    if isinstance(controller_of(prior), ExternalPolicy):
        return None
    try:
        commands = np.array(list(map(prior.start_episode(np.random.default_rng(0)), observations)), np.float32)
    except (InputError, ArithmeticError, LookupError, ValueError):  # it may never meet another controller's states
        return None
    return commands if np.isfinite(commands).all() else None
