"""Gives each offline row its replay weight.

The pool is a uniform sample of the offline data. An estimator from `mismatch/` scores each of its rows against the
online rows, and a rule from `mismatch/weights.py` turns that score into a weight.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from twbr_rllib.learning.replay import Failures, ReplayBuffer, draw_indices, episodes_of
from twbr_rllib.learning.tolerance import tolerated_mismatch
from twbr_rllib.learning.update import stream_generator, stream_seed
from twbr_rllib.mismatch.protocol import EstimateError, Evidence, Mismatch
from twbr_rllib.mismatch.weights import (
    Filter,
    hard_weights,
    recent_rows,
    remembered,
    reward_certificate,
    reward_only_share,
)
from twbr_rllib.nets.networks import ActorCritic
from twbr_rllib.nets.rows import Scaling
from twbr_rllib.records.messages import Hyperparameters, Overlap
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.run import RunSettings

_NEW_SHARE = 1 / 8  # fewer new rows than this share of the old ones hardly move an estimate

_PROBED_ROWS = 2048


class DeepReweighter:
    """Only the pool is ever scored. Each refresh draws it anew, so every offline row is equally likely to be in it."""

    def __init__(
        self,
        settings: RunSettings,
        offline: Transitions,
        scaling: Scaling,
        replay: ReplayBuffer,
        failures: Failures,
        filter: Filter | None,
        networks: ActorCritic | None = None,
    ) -> None:
        """`networks` are those that act on the replay's rows as they are, which a correction's do not."""
        self._settings = settings
        self._offline = offline
        self._scaling = scaling
        self._networks = networks
        self._replay = replay
        self._failures = failures
        self._filter = filter
        self._device = replay.weights.device
        self._episode_starts = offline.episode_starts()
        self._reweighed_at = self._forgotten_rows = 0
        self._draw_pool(0)
        self._mismatch: Mismatch | None = None
        self._fallback: str | None = None

    def reweigh(self, hyperparameters: Hyperparameters) -> Overlap:
        """Score a new pool if one is due, and set each row's weight: its dynamics' weight × its reward's check."""
        replay, settings, is_due = self._replay, self._settings.replay, self._refresh_is_due
        seen, self._reweighed_at = self._reweighed_at, len(replay.online)  # the critics have trained on `seen` rows
        if is_due:
            self._refresh()
        if self._filter is None or self._mismatch is None:  # no scores: all rows are replayed, or none
            admits_all = settings.weight.type == "uniform" and self._refreshed_at > 0
            replay.set_weights(torch.full_like(replay.weights, admits_all))
            return Overlap(float(admits_all), None if self._fallback is None else 0.0, fallback=self._fallback)
        mismatch, reward_check = self._mismatch, reward_certificate(self._mismatch, settings)
        weights = reward_check * self._filter.weigh(self._evidence(), mismatch, hyperparameters.threshold)
        replay.set_weights(weights)
        has_unseen = settings.adaptive and seen < len(replay.online)
        at_reference = reward_check * hard_weights(mismatch.bound, threshold=settings.threshold)
        return Overlap(
            admit_rate=float((weights > 0).float().mean()),
            reference_admit_rate=float(at_reference.mean()),
            median_mismatch=float(mismatch.bound.nanmedian()),
            reward_only_share=reward_only_share(mismatch, settings),
            tolerance=self._tolerance(mismatch, seen, hyperparameters.failure_reward) if has_unseen else None,
        )

    def forget_target(self) -> None:
        """No offline row is replayed until new online rows have scored it."""
        self._forgotten_rows += len(self._replay.online)
        self._replay.drop_online()
        self._replay.set_weights(torch.zeros_like(self._replay.weights))
        self._draw_pool(0)
        self._reweighed_at, self._mismatch, self._fallback = 0, None, None

    def target_rewards(self) -> Tensor:
        """The pool's rewards, by the online reward model where there is one."""
        recorded = torch.tensor(self._recorded.rewards, device=self._device)
        if self._mismatch is None or self._mismatch.reward is None:
            return recorded
        return recorded + self._mismatch.reward.change.nan_to_num(0.0, 0.0, 0.0)

    def get_state(self) -> dict[str, Any]:
        mismatch = None if self._mismatch is None else self._mismatch.to(torch.device("cpu"))
        steps = {"refreshed_at": self._refreshed_at, "reweighed_at": self._reweighed_at}
        return steps | {"forgotten_rows": self._forgotten_rows, "mismatch": mismatch, "fallback": self._fallback}

    def set_state(self, state: dict[str, Any]) -> None:
        self._draw_pool(state["refreshed_at"])
        self._mismatch = None if state["mismatch"] is None else state["mismatch"].to(self._device)
        self._reweighed_at, self._fallback = state["reweighed_at"], state["fallback"]
        self._forgotten_rows = state["forgotten_rows"]

    @property
    def _refresh_is_due(self) -> bool:
        settings, before = self._settings, self._refreshed_at
        new_rows = len(self._replay.online) - before
        if before < (1 if self._filter is None else settings.mismatch.min_rows):
            return new_rows > 0
        return new_rows >= max(settings.replay.refresh_every, _NEW_SHARE * remembered(before, settings.mismatch))

    def _refresh(self) -> None:
        replay = self._replay
        self._draw_pool(len(replay.online))
        replay.set_pool(self._scaling.pack(self._recorded))
        if self._filter is None:
            return
        try:
            self._mismatch, self._fallback = self._filter.estimate(self._evidence()), None
        except EstimateError as error:
            self._mismatch, self._fallback = None, str(error)
        if self._settings.replay.reward == "relabel":
            replay.pool.rewards.copy_(self.target_rewards())

    def _tolerance(self, mismatch: Mismatch, seen: int, failure_reward: float) -> float | None:
        pool, online = self._replay.charged(self._failures.charges(failure_reward))
        every, shifts = slice(None, None, 1 + len(pool) // _PROBED_ROWS), mismatch.by_dimension
        if shifts is None:  # the estimator does not say which way
            generator = stream_generator(self._settings.seed, "held_out", seen, self._device)
            shifts = torch.randn(pool.observations.shape, generator=generator, device=self._device)
        assert self._networks is not None
        unseen, settings = online[seen:][-_PROBED_ROWS:], self._settings.learner
        return tolerated_mismatch(self._networks, settings, unseen, len(online), pool[every], shifts[every])

    def _draw_pool(self, step: int) -> None:
        self._refreshed_at = step
        rng = np.random.default_rng(stream_seed(self._settings.seed, "pool", step))
        self.pool_rows = rows = draw_indices(len(self._offline), len(self._replay.pool), rng)
        self._recorded, self._episodes = self._offline[rows], episodes_of(rows, self._episode_starts).to(self._device)

    def _evidence(self) -> Evidence:
        replay, step = self._replay, self._forgotten_rows + len(self._replay.online)
        online, recency = recent_rows(replay.online, self._settings.mismatch)
        generator = stream_generator(self._settings.seed, "estimator", step, self._device)
        return Evidence(replay.pool, self._recorded, self._episodes, online, recency, step, generator, self._networks)
