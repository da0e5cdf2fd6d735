"""Keeps the replay's offline pool drawn, scored and weighted."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from twbr_rllib.learning.estimation import episodes_of
from twbr_rllib.learning.failures import Failures
from twbr_rllib.learning.held_out import held_out_errors
from twbr_rllib.learning.replay import ReplayBuffer, draw_indices
from twbr_rllib.learning.seeds import stream_generator, stream_seed
from twbr_rllib.mismatch.catalog import Filter
from twbr_rllib.mismatch.protocol import EstimateError, Evidence, Mismatch
from twbr_rllib.mismatch.recency import recent_rows, remembered
from twbr_rllib.mismatch.weights import hard_weights, reward_certificate, reward_only_share
from twbr_rllib.nets.actor_critic import ActorCritic
from twbr_rllib.records.learning import Hyperparameters, Overlap
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.run import RunSettings

_NEW_SHARE = 1 / 8  # fewer new rows than this share of the old ones hardly move an estimate


class DeepReweighter:
    """Only the pool is ever scored. Each refresh draws it anew, so every offline row is equally likely to be in it."""

    def __init__(
        self,
        settings: RunSettings,
        offline: Transitions,
        networks: ActorCritic,
        replay: ReplayBuffer,
        failures: Failures,
        filter: Filter | None,
    ) -> None:
        self._settings = settings
        self._offline = offline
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
        replay, settings, is_due = self._replay, self._settings.replay, self._refresh_is_due
        seen, self._reweighed_at = self._reweighed_at, len(replay.online)  # the critics have met no later row
        if is_due:
            self._refresh()
        if self._filter is None or self._mismatch is None:
            admits_all = settings.weight.type == "uniform" and self._refreshed_at > 0
            replay.set_weights(torch.full_like(replay.weights, admits_all))
            return Overlap(float(admits_all), None if self._fallback is None else 0.0, fallback=self._fallback)
        mismatch, certified = self._mismatch, reward_certificate(self._mismatch, settings)
        thresholds = (hyperparameters.threshold, *(hyperparameters.trial_thresholds if is_due and seen else ()))
        weights, *trials = (certified * self._filter.weigh(self._evidence(), mismatch, each) for each in thresholds)
        replay.set_weights(weights)
        return Overlap(
            admit_rate=float((weights > 0).float().mean()),
            reference_admit_rate=float((certified * hard_weights(mismatch.bound, threshold=settings.threshold)).mean()),
            median_mismatch=float(mismatch.bound.nanmedian()),
            reward_only_share=reward_only_share(mismatch, settings),
            held_out_errors=self._held_out_errors(trials, seen, hyperparameters.failure_reward) if trials else (),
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
        replay.set_pool(self._networks.scaling.pack(self._recorded))
        if self._filter is None:
            return
        try:
            self._mismatch, self._fallback = self._filter.estimate(self._evidence()), None
        except EstimateError as error:
            self._mismatch, self._fallback = None, str(error)
        if self._settings.replay.reward == "relabel":
            replay.pool.rewards.copy_(self.target_rewards())

    def _held_out_errors(self, pool_weights: list[Tensor], seen: int, failure_reward: float) -> tuple[float, ...]:
        settings, (pool, online) = self._settings, self._replay.charged(self._failures.charges(failure_reward))
        return held_out_errors(
            self._networks,
            settings.learner,
            online=recent_rows(online[:seen], settings.mismatch)[0],
            held_out=online[seen:][-settings.mismatch.max_rows :],
            pool=pool,
            pool_weights=[settings.replay.mass * weights for weights in pool_weights],
            generator=stream_generator(settings.seed, "held_out", seen, self._device),
        )

    def _draw_pool(self, step: int) -> None:
        self._refreshed_at = step
        rng = np.random.default_rng(stream_seed(self._settings.seed, "pool", step))
        rows = draw_indices(len(self._offline), len(self._replay.pool), rng)
        self._recorded, self._episodes = self._offline[rows], episodes_of(rows, self._episode_starts).to(self._device)

    def _evidence(self) -> Evidence:
        replay, step = self._replay, self._forgotten_rows + len(self._replay.online)
        online, recency = recent_rows(replay.online, self._settings.mismatch)
        generator = stream_generator(self._settings.seed, "estimator", step, self._device)
        return Evidence(replay.pool, self._recorded, self._episodes, online, recency, step, generator, self._networks)
