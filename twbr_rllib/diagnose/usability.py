"""Each offline row's weight, as a run would give it, and the reason for it."""

from enum import StrEnum

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from twbr_rllib.data.blocks import blocks
from twbr_rllib.diagnose.assessor import Fit, Scores
from twbr_rllib.mismatch.weights import hard_weights, reward_certificate
from twbr_rllib.records.messages import ShowProgress
from twbr_rllib.settings.transfer import ReplaySettings


class Status(StrEnum):
    USABLE = "usable"
    DYNAMICS_DIFFER = "dynamics differ"
    REWARD_DIFFERS = "reward differs"
    UNDECIDED = "undecided"
    DROPPED = "dropped"  # by a repair, before it could be scored


def score_rows(fit: Fit, settings: ReplaySettings, show: ShowProgress) -> tuple[pd.DataFrame, NDArray[np.float32]]:
    """A row for each offline row, and each dimension's root mean square gap in standard deviations of its change."""
    offline, parts, squares = fit.assessor.offline, [], []
    for block in blocks(len(offline)):
        steps = offline[block]
        episodes = fit.assessor.episodes_of(block.start + np.arange(len(steps)))
        scores = fit.score(steps, episodes)
        columns = {"episode": episodes, **_columns(scores, torch.tensor(steps.rewards), settings)}
        parts.append(pd.DataFrame({name: column.numpy() for name, column in columns.items()}))
        squares.append(scores.by_dimension.square().sum(dim=0))
        show("Scoring the old rows", block.start + len(steps), len(offline))
    return pd.concat(parts, ignore_index=True), (torch.stack(squares).sum(dim=0) / len(offline)).sqrt().numpy()


def _columns(scores: Scores, rewards: torch.Tensor, settings: ReplaySettings) -> dict[str, torch.Tensor]:
    mismatch, relabelling = scores.dynamics, settings.model_copy(update={"reward": "relabel"})
    same_dynamics = hard_weights(mismatch.bound, threshold=settings.threshold)
    return {
        "weight": same_dynamics * reward_certificate(mismatch, settings),
        "gap": mismatch.gap,
        "spread": mismatch.spread,
        "reward_gap": scores.reward.gap,
        "reward_spread": scores.reward.spread,
        "relabelled_reward": rewards + scores.reward.change,
        "relabelled_weight": same_dynamics * reward_certificate(mismatch, relabelling),
    }


def statuses(
    rows: pd.DataFrame, threshold: float, *, dynamics_shifted: bool, reward_shifted: bool
) -> "pd.Categorical[str]":
    """A gap is called a difference only if the test found a shift of its kind: else it may be the model's error."""
    causes = {
        Status.USABLE: rows["weight"] > 0,
        Status.DYNAMICS_DIFFER: dynamics_shifted
        & (rows["gap"] > rows["spread"])
        & (rows["gap"] + rows["spread"] > threshold),
        Status.REWARD_DIFFERS: reward_shifted & (rows["reward_gap"] > rows["reward_spread"]),
    }
    codes = np.select(
        list(causes.values()), [list(Status).index(one) for one in causes], list(Status).index(Status.UNDECIDED)
    )
    return pd.Categorical.from_codes(codes, pd.Index([status.value for status in Status]))
