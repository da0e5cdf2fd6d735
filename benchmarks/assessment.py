"""Scores every row of a dataset with any estimator, outside a run. For estimators.py and the estimators' tests."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from twbr_rllib.learning.pretraining import fit_scaling
from twbr_rllib.learning.replay import episodes_of
from twbr_rllib.mismatch.catalog import build_filter
from twbr_rllib.mismatch.ensemble import DynamicsModel
from twbr_rllib.mismatch.episodes import episode_means
from twbr_rllib.mismatch.protocol import Evidence, Mismatch
from twbr_rllib.mismatch.weights import recent_rows, reward_certificate, reward_only_share
from twbr_rllib.nets.rows import Scaling
from twbr_rllib.records.messages import System
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.run import RunSettings

_MATCHING_SHARE = 0.3  # of the threshold; a near source has usable rows, but is not the target


@dataclass(frozen=True)
class Assessment:
    mismatch: Mismatch  # of every offline row: `gap`, `spread`, `bound` (U), `by_dimension` and `reward`
    weights: NDArray[np.float32]  # [N]; as a run would set them at `replay.threshold`
    reward_only_share: float  # of the rows, those whose dynamics hold and whose reward does not
    episode_of_row: NDArray[np.intp]  # [N]
    matches: NDArray[np.bool_]  # [episodes]; whether each seems to come from the target's own dynamics

    @property
    def admit_rate(self) -> float:
        return float(np.mean(self.weights > 0))


def assess(
    offline: Transitions, online: Transitions, system: System, settings: RunSettings, model: DynamicsModel | None = None
) -> Assessment:
    """`model` comes from `train_model` with the same data and seed 0. Some estimators need none."""
    replay, scaling, generator = settings.replay, Scaling(system), torch.Generator().manual_seed(0)
    filter = build_filter(replay, settings.mismatch, lambda: model, settings)
    fit_scaling(scaling, offline, seed=0)
    episodes = episodes_of(np.arange(len(offline)), offline.episode_starts())
    recent, recency = recent_rows(scaling.pack(online), settings.mismatch)
    evidence = Evidence(scaling.pack(offline), offline, episodes, recent, recency, len(online), generator)
    scores = filter.estimate(evidence)
    weights = reward_certificate(scores, replay) * filter.weigh(evidence, scores, replay.threshold)
    gap, spread = (episode_means(values, episodes).numpy() for values in (scores.gap, scores.spread))
    matches = (gap <= _MATCHING_SHARE * replay.threshold) & (gap + spread <= replay.threshold)
    return Assessment(scores, weights.numpy(), reward_only_share(scores, replay), episodes.numpy(), matches)
