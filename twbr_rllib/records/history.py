"""The last few observations and actions as one vector. Datasets, environments and exports all build it here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.errors import InputError
from twbr_rllib.records.messages import System
from twbr_rllib.records.transitions import Transitions

Array = NDArray[np.float32]


@dataclass(frozen=True)
class ObservationHistory:
    """The present observation and then, for each earlier step, newest first, its action and the change that it made.

    That holds as much as the earlier observations would, and spares a network from subtracting nearly equal numbers.
    Steps before the episode began are zeros. Every array may have leading batch axes.
    """

    length: int  # in observations
    observation_size: int
    action_size: int

    @classmethod
    def of_size(cls, size: int, length: int, action_size: int) -> "ObservationHistory":
        return cls(length, (size - (length - 1) * action_size) // length, action_size)

    @property
    def size(self) -> int:
        return self.observation_size + (self.length - 1) * (self.action_size + self.observation_size)

    @property
    def outcomes(self) -> list[int]:
        """Where the numbers are that the system decides in a step. The others are copied from the step before."""
        latest_change = range(self.observation_size + self.action_size, self.size)[: self.observation_size]
        return [*range(self.observation_size), *latest_change]

    def start(self, observation: Array) -> Array:
        past = np.zeros((*observation.shape[:-1], self.size - self.observation_size), np.float32)
        return np.concatenate([observation, past], axis=-1)

    def advance(self, history: Array, action: Array, observation: Array) -> Array:
        """After `action`, taken at `history`, has led to `observation`."""
        before, past = history[..., : self.observation_size], history[..., self.observation_size :]
        return np.concatenate([observation, action, observation - before, past], axis=-1)[..., : self.size]

    def names(self, observations: Sequence[str], actions: Sequence[str]) -> list[str]:
        step = [*actions, *(f"change of {name}" for name in observations)]
        return [*observations, *(f"{name} at t-{age}" for age in range(1, self.length) for name in step)]


@dataclass(frozen=True)
class HistorySystem(System):
    """A system whose observation is a history."""

    history: ObservationHistory

    @classmethod
    def of(cls, system: System, length: int) -> "HistorySystem":
        history = ObservationHistory(length, system.observation_size, system.action_size)
        return cls(history.size, system.action_low, system.action_high, system.max_episode_steps, history)


def present_system(system: System) -> System:
    """The system as it is without a history."""
    size = system.history.observation_size if isinstance(system, HistorySystem) else system.observation_size
    return System(size, system.action_low, system.action_high, system.max_episode_steps)


def with_histories(rows: Transitions, length: int) -> Transitions:
    """The same steps, as an environment with this `history` would have shown them."""
    if length == 1:
        return rows
    history = ObservationHistory(length, rows.observations.shape[1], rows.actions.shape[1])
    if 2 * len(rows.episode_starts()) > len(rows):
        raise InputError(
            "`history` needs each episode's steps in order, but the data's episodes average under two steps. Give rows "
            "that were not shuffled, or set history to 1."
        )
    histories = history.start(rows.observations)
    going_on = np.flatnonzero(~(rows.terminations | rows.truncations)[:-1])
    for _ in range(length - 1):  # each pass carries one more step forward
        following = history.advance(histories[going_on], rows.actions[going_on], rows.observations[going_on + 1])
        histories[going_on + 1] = following
    following = history.advance(histories, rows.actions, rows.next_observations)
    return replace(rows, observations=histories, next_observations=following)
