"""Weights the linear learner's offline rows, by comparing a model of the target with one of the offline data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.linear.certificate import fit_model, mismatch_bound, model_targets, transfer_weights
from twbr_rllib.linear.features import Features
from twbr_rllib.linear.ridge import Array
from twbr_rllib.linear.rows import FeatureRows
from twbr_rllib.records.messages import Overlap
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.run import RunSettings

# What a checkpoint calls each attribute that it stores.
_STATE = {name: name for name in ("online", "weights", "successes")} | {
    name: f"_{name}" for name in ("arrivals", "seen", "refreshed_at", "online_model", "pool", "mismatch")
}


class LinearReweighter:
    def __init__(self, settings: RunSettings, features: Features, offline: FeatureRows) -> None:
        self._settings, self._features, self._offline = settings, features, offline
        self._offline_model = fit_model(offline, settings.linear)
        self._seen = self._refreshed_at = 0
        self.forget_target()

    def forget_target(self) -> None:
        offline = self._offline
        self._online_model = fit_model(offline.counted(0 * offline.counts), self._settings.linear)
        self._arrivals: list[Transitions] = []
        self.successes: list[int] = []  # the online rows whose termination was no failure, counted as `_seen` is
        self._pool: FeatureRows | None = None  # a minibatch, if one stands for the offline rows
        self._mismatch: Array | None = None
        self.online: Transitions | None = None  # within the window
        self.weights = np.zeros(len(offline.counts))  # of `pool`

    @property
    def pool(self) -> FeatureRows:
        return self._pool or self._offline

    def in_pool(self, values: NDArray) -> NDArray:
        """Of one value for each offline row, those of the pool's rows."""
        return values if self._pool is None else values[self._draw(self._refreshed_at) > 0]

    def online_failures(self) -> NDArray[np.bool_]:
        """Which rows of `online` ended in a failure."""
        assert self.online is not None
        numbers = np.arange(self._seen - len(self.online), self._seen)
        return self.online.terminations & ~np.isin(numbers, self.successes)

    def observe(self, transitions: Transitions, *, failed: bool) -> None:
        """They wait for the next `reweigh`, since features are cheaper in batches."""
        self._arrivals.append(transitions)
        if transitions.terminations[-1] and not failed:
            self.successes.append(self._seen + sum(map(len, self._arrivals)) - 1)

    def reweigh(self, threshold: float) -> Overlap:
        replay = self._settings.replay
        self._take_arrivals()
        if not replay.weight.needs_scores:
            self.weights = np.full_like(self.weights, replay.weight.type == "uniform")
            return Overlap(admit_rate=self._share(self.weights > 0))
        mismatch = self._refreshed()
        self.weights = transfer_weights(mismatch, replay.weight, threshold=threshold)
        return Overlap(
            admit_rate=self._share(self.weights > 0),
            reference_admit_rate=self._share(mismatch <= replay.threshold),
            median_mismatch=float(np.quantile(mismatch, 0.5, weights=self.pool.counts, method="inverted_cdf")),
        )

    def get_state(self) -> dict[str, Any]:
        return {name: getattr(self, attribute) for name, attribute in _STATE.items()}

    def set_state(self, state: dict[str, Any]) -> None:
        vars(self).update({attribute: state[name] for name, attribute in _STATE.items()})

    def _take_arrivals(self) -> None:
        if not self._arrivals:
            return
        new, self._arrivals = Transitions.concatenate(self._arrivals), []
        rows = new if self.online is None else Transitions.concatenate([self.online, new])
        expired = max(0, len(rows) - (self._settings.mismatch.window or len(rows)))
        self.online, self._seen = rows[expired:], self._seen + len(new)
        self._update_model(new, +1)
        self._update_model(rows[:expired], -1)

    def _update_model(self, transitions: Transitions, count: int) -> None:
        if len(transitions) and self._settings.replay.weight.needs_scores:
            rows = FeatureRows.of(transitions, self._features)
            for feature, target in zip(rows.features, model_targets(rows, self._settings.linear), strict=True):
                self._online_model.update(feature, target, count)

    def _refreshed(self) -> Array:
        """Section 8's two strategies: score a fresh minibatch each time, or all rows on a coarse schedule."""
        settings = self._settings
        if settings.linear.refresh == "minibatch":
            self._pool = self._minibatch()
        elif self._mismatch is not None and self._seen - self._refreshed_at < settings.replay.refresh_every:
            return self._mismatch
        self._refreshed_at = self._seen
        self._mismatch = mismatch_bound(self._online_model, self._offline_model, self.pool.features, settings.linear)
        return self._mismatch

    def _minibatch(self) -> FeatureRows:
        counts, size = self._offline.counts, self._settings.linear.batch_rows
        drawn = self._draw(self._seen)
        return self._offline.counted(drawn * counts.sum() / size)[drawn > 0]

    def _draw(self, seen: int) -> NDArray[np.int64]:
        """How often each offline row is in the minibatch that is drawn after that many online rows."""
        counts, size = self._offline.counts, self._settings.linear.batch_rows
        return np.random.default_rng([self._settings.seed, seen]).multinomial(size, counts / counts.sum())

    def _share(self, chosen: np.ndarray) -> float:
        return float(np.average(chosen, weights=self.pool.counts))
