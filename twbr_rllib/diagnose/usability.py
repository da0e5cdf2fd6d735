"""Each offline row's weight, and the reason for it."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from twbr_rllib.data.blocks import blocks
from twbr_rllib.diagnose.assessor import Fit
from twbr_rllib.records.messages import ShowProgress
from twbr_rllib.settings.transfer import ReplaySettings


class Status(StrEnum):
    USABLE = "usable"
    DYNAMICS_DIFFER = "dynamics differ"
    REWARD_DIFFERS = "reward differs"
    UNDECIDED = "undecided"
    DROPPED = "dropped"  # by a repair, before it could be scored


@dataclass(frozen=True)
class Gaps:
    """What is known of the dynamics, or of the reward, at each offline row."""

    gap: NDArray[np.float32]
    spread: NDArray[np.float32]
    bias: float  # the gap that another policy can leave on the same system
    vouched: NDArray[np.bool_]  # the test compared the logs near the row, and found no shift
    shifted: bool

    def passes(self, threshold: float) -> NDArray[np.bool_]:
        """Noise leaves a gap on an unchanged system too, so a row that the test vouches for is forgiven some."""
        forgiven = self.spread.clip(min=self.bias).clip(max=threshold)
        return self.gap + np.where(self.vouched, -forgiven, self.spread) <= threshold

    def differs(self, threshold: float) -> NDArray[np.bool_]:
        """Only if the test found a shift: else the gap may be the model's error."""
        return self.shifted & (self.gap > self.spread) & ~self.passes(threshold)


def score_rows(fit: Fit, show: ShowProgress) -> tuple[pd.DataFrame, NDArray[np.float32]]:
    """A row for each offline row, and each dimension's root mean square gap in standard deviations of its change."""
    offline, parts, squares = fit.assessor.offline, [], []
    for block in blocks(len(offline)):
        steps = offline[block]
        scores = fit.score(steps, fit.assessor.episodes_of(block.start + np.arange(len(steps))))
        columns = {
            "gap": scores.dynamics.gap,
            "spread": scores.dynamics.spread,
            "reward_gap": scores.reward.gap,
            "reward_spread": scores.reward.spread,
            "relabelled_reward": torch.tensor(steps.rewards) + scores.reward.change,
        }
        parts.append(pd.DataFrame({name: column.numpy() for name, column in columns.items()}))
        squares.append(scores.by_dimension.square().sum(dim=0))
        show("Scoring the old rows", block.start + len(steps), len(offline))
    return pd.concat(parts, ignore_index=True), (torch.stack(squares).sum(dim=0) / len(offline)).sqrt().numpy()


def weigh(dynamics: Gaps, reward: Gaps, settings: ReplaySettings) -> pd.DataFrame:
    """`weight`, `relabelled_weight` and `status`. Where the test vouches for nothing, these are a run's weights."""
    holds, limit = dynamics.passes(settings.threshold), settings.reward_threshold
    relabelled = holds & (reward.vouched | (reward.spread <= limit))
    usable = {"filter": holds & reward.passes(limit), "relabel": relabelled, "trust": holds}[settings.reward]
    causes = {
        Status.USABLE: usable,
        Status.DYNAMICS_DIFFER: dynamics.differs(settings.threshold),
        Status.REWARD_DIFFERS: reward.differs(limit),
    }
    order = list(Status)
    codes = np.select(list(causes.values()), [order.index(one) for one in causes], order.index(Status.UNDECIDED))
    return pd.DataFrame(
        {
            "weight": usable.astype(np.float32),
            "relabelled_weight": relabelled.astype(np.float32),
            "status": pd.Categorical.from_codes(codes, pd.Index([status.value for status in Status])),
        }
    )
