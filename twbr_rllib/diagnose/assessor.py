"""The model of the offline system, and the default estimator that a run would fit on it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from twbr_rllib.data.loading import Dataset
from twbr_rllib.learning.pretraining import cached_model, fit_scaling
from twbr_rllib.learning.replay import episodes_of
from twbr_rllib.mismatch.ensemble import DynamicsModel, EnsembleEstimator
from twbr_rllib.mismatch.protocol import Evidence, Mismatch, RewardShift
from twbr_rllib.nets.rows import PackedRows, Scaling
from twbr_rllib.records.messages import ShowProgress, System
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.run import RunSettings

_SAMPLED_ROWS = 4096


@dataclass(frozen=True)
class Scores:
    dynamics: Mismatch
    by_dimension: Tensor
    reward: RewardShift


@dataclass(frozen=True)
class Assessor:
    offline: Transitions
    episode_starts: NDArray[np.intp]
    scaling: Scaling
    model: DynamicsModel

    @classmethod
    def of(
        cls, offline: Transitions, system: System, settings: RunSettings, cache_dir: Path, show: ShowProgress
    ) -> Self:
        scaling = Scaling(system)
        fit_scaling(scaling, offline, settings.pretrain.seed)
        dataset = Dataset(offline, offline.content_hash(), ())
        return cls(offline, offline.episode_starts(), scaling, cached_model(settings, system, dataset, cache_dir, show))

    def pack(self, transitions: Transitions) -> PackedRows:
        """Actions are not clipped: one beyond the offline data's range would then look like a stronger motor."""
        rows, low, high = self.scaling.pack(transitions), self.scaling.action_low, self.scaling.action_high
        rows.actions.copy_(2 * (torch.tensor(transitions.actions) - low) / (high - low) - 1)
        return rows

    def episodes_of(self, rows: NDArray[np.intp]) -> Tensor:
        """The episode of each of these offline rows."""
        return episodes_of(rows, self.episode_starts)

    def fit(self, online: PackedRows, recency: Tensor) -> "Fit":
        fit = Fit(self, EnsembleEstimator(self.model), online, recency)
        sample = np.arange(0, len(self.offline), len(self.offline) // _SAMPLED_ROWS + 1)
        fit.estimator.fit(fit.evidence(self.offline[sample], self.episodes_of(sample)))
        return fit

    def members(self, rows: PackedRows, episodes: Tensor) -> Tensor:
        """Each network's outcome, had these offline episodes' systems taken the steps. Shapes: -> [E, N, O + 1]."""
        return self.model.network(self.model.inputs(rows, self.model.codes[episodes]))


@dataclass(frozen=True)
class Fit:
    assessor: Assessor
    estimator: EnsembleEstimator
    online: PackedRows
    recency: Tensor

    def evidence(self, steps: Transitions, episodes: Tensor) -> Evidence:
        rows, generator = self.assessor.pack(steps), torch.Generator().manual_seed(0)
        return Evidence(rows, steps, episodes, self.online, self.recency, len(self.online), generator)

    def score(self, steps: Transitions, episodes: Tensor) -> Scores:
        """How the target differs, at these states and actions, from the systems of these offline episodes."""
        mismatch = self.estimator.score(self.evidence(steps, episodes))
        assert mismatch.by_dimension is not None
        assert mismatch.reward is not None
        return Scores(mismatch, mismatch.by_dimension, mismatch.reward)
