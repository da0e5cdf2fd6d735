"""The user's hard limits, as arrays in the system's units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.policies.gaussian import Array
from twbr_rllib.records.transitions import Transitions


@dataclass(frozen=True, eq=False)
class Limits:
    low: Array  # [O] of the present observation, without any history; infinite where there is none
    high: Array
    action_change: Array | None = None  # [A]

    @classmethod
    def none(cls, observation_size: int) -> "Limits":
        return cls(np.full(observation_size, -np.inf, np.float32), np.full(observation_size, np.inf, np.float32))

    @property
    def sides(self) -> Sequence[tuple[int, float, float]]:
        """For each limit: the observation's index, 1 for an upper limit or -1 for a lower one, and its value."""
        ends = ((-1.0, self.low), (1.0, self.high))
        return [(int(at), sign, float(end[at])) for sign, end in ends for at in np.flatnonzero(np.isfinite(end))]

    def are_crossed(self, observations: Array) -> NDArray[np.bool_]:
        """Shapes: [..., O or more] -> [...]."""
        present = observations[..., : len(self.low)]
        return np.asarray(((present < self.low) | (present > self.high)).any(axis=-1))

    def describe_crossing(self, observation: Array) -> str | None:
        for at, sign, limit in self.sides:
            if sign * (observation[at] - limit) > 0:
                return f"observation {at}, counted from 0, reached {observation[at]:.6g}, past {limit:.6g}"
        return None

    def until_crossing(self, episode: Transitions) -> Transitions | None:
        """The episode, terminated by its first step that crosses a limit. None if no step does."""
        if not len(crossings := np.flatnonzero(self.are_crossed(episode.next_observations))):
            return None
        is_last = np.arange(crossings[0] + 1) == crossings[0]
        return replace(episode[: len(is_last)], terminations=is_last, truncations=np.zeros_like(is_last))
