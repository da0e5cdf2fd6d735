"""A control: each row's true error, from stepping its state and action in a simulator of the target."""

import torch

from twbr_rllib.envs.factory import make_env
from twbr_rllib.envs.twins import twin_rows
from twbr_rllib.mismatch.protocol import Evidence, Mismatch, RewardShift
from twbr_rllib.mismatch.regression import rms
from twbr_rllib.nets.rows import spread_of
from twbr_rllib.settings.task import TaskSettings


class Oracle:
    """Its steps are outside the budget, as no real system would allow them."""

    def __init__(self, target: TaskSettings) -> None:
        self._target = target

    def fit(self, evidence: Evidence) -> None:
        """It needs no online row."""

    def score(self, evidence: Evidence) -> Mismatch:
        rows = evidence.recorded
        with make_env(self._target) as env:
            twins = twin_rows(env, rows)
        step_size = spread_of(torch.tensor(rows.next_observations - rows.observations))
        by_dimension = torch.tensor(twins.next_observations - rows.next_observations) / step_size
        change, certain = torch.tensor(twins.rewards - rows.rewards), torch.zeros(len(rows))
        reward = RewardShift(change.abs() / spread_of(torch.tensor(rows.rewards)), certain, change)
        return Mismatch(rms(by_dimension), certain, by_dimension, reward)
