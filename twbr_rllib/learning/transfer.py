"""Keeps the replay's offline pool drawn, scored and weighted."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from twbr_rllib.learning.replay import Replay, draw_pool
from twbr_rllib.learning.seeds import stream_generator, stream_seed
from twbr_rllib.mismatch.domain_ensemble import DomainEnsemble
from twbr_rllib.mismatch.weights import hard_weights
from twbr_rllib.nets.adam import annealed
from twbr_rllib.nets.rows import Scaling
from twbr_rllib.records.learning import Overlap
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.run import RunSettings


class Transfer:
    """Only the pool is ever scored. Each refresh draws it anew, so every offline row is equally likely to be in it."""

    def __init__(
        self,
        settings: RunSettings,
        offline: Transitions,
        scaling: Scaling,
        replay: Replay,
        estimator: DomainEnsemble | None,
    ) -> None:
        self._settings = settings
        self._offline = offline
        self._scaling = scaling
        self._replay = replay
        self._estimator = estimator
        self._refreshed_at = 0  # the online rows at the last refresh
        self._mismatch: Tensor | None = None

    def reweigh(self, threshold: float) -> Overlap:
        replay, settings = self._replay, self._settings.replay
        new_rows = len(replay.online) - self._refreshed_at
        if new_rows >= (settings.refresh_every if self._refreshed_at else 1):
            self._refresh(new_rows)
        if self._mismatch is None:
            admits_all = settings.weight.type == "uniform" and self._refreshed_at > 0
            replay.set_weights(torch.full_like(replay.weights, admits_all))
            return Overlap(admit_rate=float(admits_all))
        replay.set_weights(hard_weights(self._mismatch, threshold=threshold))
        return Overlap(
            admit_rate=float((replay.weights > 0).float().mean()),
            reference_admit_rate=float(hard_weights(self._mismatch, threshold=settings.threshold).mean()),
            median_mismatch=float(self._mismatch.median()),
        )

    def _refresh(self, new_rows: int) -> None:
        settings, replay = self._settings, self._replay
        self._refreshed_at = len(replay.online)
        rng = np.random.default_rng(stream_seed(settings.seed, "pool", self._refreshed_at))
        replay.set_pool(self._scaling.pack(draw_pool(self._offline, len(replay.pool), rng)))
        if self._estimator is not None:
            updates = math.ceil(settings.mismatch.updates * new_rows / settings.replay.refresh_every)
            generator = stream_generator(settings.seed, "estimator", self._refreshed_at, replay.weights.device)
            self._estimator.fit(replay.pool, replay.online, annealed(settings.mismatch.step_size, updates), generator)
            self._mismatch = self._estimator.score(replay.pool).bound

    def get_state(self) -> dict[str, Any]:
        estimator = None if self._estimator is None else self._estimator.state_dict()
        return {"refreshed_at": self._refreshed_at, "mismatch": self._mismatch, "estimator": estimator}

    def set_state(self, state: dict[str, Any]) -> None:
        self._refreshed_at = state["refreshed_at"]
        self._mismatch = None if state["mismatch"] is None else state["mismatch"].to(self._replay.weights.device)
        if self._estimator is not None:
            self._estimator.load_state_dict(state["estimator"])
