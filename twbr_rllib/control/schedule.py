"""How much to learn and how cautiously: the KL weight, the threshold and the offline mass (section 6 of the paper)."""

from collections.abc import Mapping
from enum import StrEnum

from twbr_rllib.control.messages import UpdateRequest
from twbr_rllib.control.regimes import Multipliers, Regime, Regimes
from twbr_rllib.control.threshold import TRIALS, adapted
from twbr_rllib.records.messages import Hyperparameters, Overlap
from twbr_rllib.settings.run import RunSettings

_LONGEST_REQUEST = 1000  # the longest that one prescription lasts
_RAMP_REQUESTS = 4
_MOST_SETBACKS = 4.0  # that count at once, so that a bad spell cannot freeze learning for long


class OfflineMode(StrEnum):
    ONLINE_ONLY = "online_only"  # the offline data has no part
    ANCHORED = "anchored"  # it gives no Bellman targets, and acts only through the prior in the KL term
    FILTERED = "filtered"  # admitted rows give Bellman targets
    UNFILTERED = "unfiltered"  # all rows do, as in the naive baseline


class Schedule:
    """Its clock counts the budget steps whose updates have been done."""

    def __init__(self, settings: RunSettings, prior: str) -> None:
        self.prior = prior
        self.anchor: Mapping[str, float] = {prior: 1.0}
        self.overlap: Overlap | None = None
        self.failure_reward = 0.0
        self._settings = settings
        self._regimes = Regimes(settings.regimes)
        self._clock = self._ramp_start = 0
        self._updates = self._kl_setbacks = self._replay_setbacks = 0.0
        self._adaptation = 1.0

    @property
    def updates(self) -> int:
        return round(self._updates)

    @property
    def regime(self) -> Regime | None:
        return self._regimes.regime(self.prior)

    @property
    def transferability(self) -> float | None:
        return self._regimes.transferability

    @property
    def multipliers(self) -> Multipliers:
        return self._regimes.multipliers(self.prior, self._clock / self._settings.budget)

    @property
    def hyperparameters(self) -> Hyperparameters:
        settings, scale = self._settings, self.multipliers
        decayed = settings.kl.weight * settings.kl.decay ** (self._clock / settings.budget)
        raised = decayed * scale.kl * settings.setback.kl**self._kl_setbacks
        threshold = settings.replay.threshold * scale.threshold * settings.setback.threshold**self._replay_setbacks
        threshold *= self._adaptation
        return Hyperparameters(
            anchor=self.anchor,
            blend="product" if settings.prior_choice.blend == "product" else "mixture",
            kl_weight=min(raised, max(decayed, settings.kl.max_weight)),
            threshold=threshold,
            offline_mass=settings.replay.mass * scale.offline_mass * self._ramp,
            step_scale=scale.step_size,
            exploration_scale=scale.exploration,
            trial_thresholds=tuple(threshold * trial for trial in TRIALS) if settings.replay.adaptive else (),
            failure_reward=self.failure_reward,
        )

    @property
    def offline_mode(self) -> OfflineMode:
        hyperparameters = self.hyperparameters
        if hyperparameters.offline_mass > 0 and self.overlap is not None and self.overlap.admit_rate > 0:
            return OfflineMode.UNFILTERED if self.overlap.reference_admit_rate is None else OfflineMode.FILTERED
        return OfflineMode.ANCHORED if hyperparameters.kl_weight > 0 else OfflineMode.ONLINE_ONLY

    def next_updates(self, until: int) -> UpdateRequest | None:
        """The next part of the updates that are owed for the first `until` steps of the budget."""
        steps = min(until - self._clock, _LONGEST_REQUEST)
        if steps <= 0 or until < self._settings.learner.warmup_steps:
            return None
        if self._ramp < 1:
            steps = min(steps, max(1, self._settings.replay.ramp_steps // _RAMP_REQUESTS))
        hyperparameters, done = self.hyperparameters, self.updates
        self._advance(steps)
        return UpdateRequest(self.updates - done, hyperparameters)

    def see_overlap(self, overlap: Overlap) -> None:
        self.overlap = overlap
        if overlap.reference_admit_rate is not None:
            self._regimes.see_overlap(overlap.reference_admit_rate)
        if overlap.held_out_errors:
            self._adaptation = adapted(self._adaptation, overlap.held_out_errors)

    def raise_kl_weight(self) -> None:
        self._kl_setbacks = min(self._kl_setbacks + 1, _MOST_SETBACKS)

    def set_back(self) -> None:
        """After harm or drift: stay nearer the prior, trust fewer offline rows, and ramp those in again."""
        self.raise_kl_weight()
        self._replay_setbacks = min(self._replay_setbacks + 1, _MOST_SETBACKS)
        self._ramp_start = self._clock

    @property
    def _ramp(self) -> float:
        length = self._settings.replay.ramp_steps
        return min(1.0, (self._clock - self._ramp_start) / length) if length else 1.0

    def _advance(self, steps: int) -> None:
        elapsed = steps / self._settings.budget
        remaining = 0.5 ** (elapsed / self._settings.setback.half_life)
        self._updates += steps * self._settings.learner.update_ratio * self.multipliers.update_ratio
        self._kl_setbacks *= remaining
        self._replay_setbacks *= remaining
        self._regimes.advance(self.prior, elapsed)
        self._clock += steps
