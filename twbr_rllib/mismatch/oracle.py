"""A control: each row's true error, from stepping its state and action in a simulator of the target."""

import numpy as np
import torch

from twbr_rllib.envs.factory import make_env
from twbr_rllib.envs.registry import spelt_out
from twbr_rllib.envs.twins import twin_rows
from twbr_rllib.mismatch.ensemble import rms
from twbr_rllib.mismatch.protocol import Evidence, Mismatch, RewardShift
from twbr_rllib.nets.rows import spread_of
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.task import TaskSettings

_GAUSS_POINT = 3**-0.5  # two levels this far out in the spread give the exact mean of any cubic


class Oracle:
    """Its steps are outside the budget, as no real system would allow them."""

    def __init__(self, target: TaskSettings) -> None:
        self._target = spelt_out(target)

    def fit(self, evidence: Evidence) -> None:
        """It needs no online row."""

    def score(self, evidence: Evidence) -> Mismatch:
        rows = evidence.recorded
        twins = [self._twins(rows, level) for level in self._levels(evidence.step)]
        next_observations = np.mean([each.next_observations for each in twins], axis=0)
        rewards = np.mean([each.rewards for each in twins], axis=0)
        step_size = spread_of(torch.tensor(rows.next_observations - rows.observations))
        by_dimension = torch.tensor(next_observations - rows.next_observations) / step_size
        change, certain = torch.tensor(rewards - rows.rewards), torch.zeros(len(rows))
        reward = RewardShift(change.abs() / spread_of(torch.tensor(rows.rewards)), certain, change)
        return Mismatch(rms(by_dimension), certain, by_dimension, reward)

    def _levels(self, steps: int) -> list[float]:
        """A target that drifts is taken as it is now, and a randomised one by its mean step."""
        shift = self._target.shift
        centre, offset = shift.drift.level_at(steps, shift.level), _GAUSS_POINT * shift.spread
        return sorted({centre - offset, centre + offset})

    def _twins(self, rows: Transitions, level: float) -> Transitions:
        with make_env(self._target.model_copy(update={"shift": self._target.shift.fixed_at(level)})) as env:
            return twin_rows(env, rows)
