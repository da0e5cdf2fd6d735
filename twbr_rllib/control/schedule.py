"""How much to learn and how cautiously: the KL weight, the threshold and the offline mass, by regime.

Sections 4 and 6 of the paper.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum, StrEnum

from twbr_rllib.records.messages import Hyperparameters, Overlap
from twbr_rllib.settings.control import RegimeSettings
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.transfer import ReplaySettings

_RELAXING_HALF_LIFE = 0.05  # of the budget
_LONGEST_REQUEST = 1000  # the most steps whose updates share one set of hyperparameters
_RAMP_REQUESTS = 4
_MOST_SETBACKS = 4.0  # that count at once, so that a bad spell cannot freeze learning for long
_NARROWEST, _WIDEST = 0.125, 3.5  # multiples of `replay.threshold`
_REACH_GROWTH = 1.5  # for each episode above the floor
_NOTABLE_SHARE = 0.1
_REWARD_SEQUELS = {
    "filter": "They are dropped; set `replay.reward: relabel` to use them.",
    "relabel": "They are relabelled by a reward model learned online.",
    "trust": "They are replayed as recorded; set `replay.reward: relabel` to correct them.",
}


class Regime(IntEnum):
    TRAINED_HIGH_OVERLAP = 0
    TRAINED_LOW_OVERLAP = 1
    CLONED_HIGH_OVERLAP = 2
    CLONED_LOW_OVERLAP = 3

    @property
    def numeral(self) -> str:
        return ("I", "II", "III", "IV")[self]


@dataclass(frozen=True)
class Multipliers:
    kl: float = 1.0
    threshold: float = 1.0
    offline_mass: float = 1.0
    update_ratio: float = 1.0
    step_size: float = 1.0
    exploration: float = 1.0
    gate_frequency: float = 1.0


class Regimes:
    """Overlap is measured at a fixed threshold. At the prescribed one, a regime that tightens it could never end."""

    def __init__(self, settings: RegimeSettings) -> None:
        self.transferability: float | None = None
        self._settings = settings
        self._high_overlap: bool | None = None
        self._threshold: float | None = None

    def see_overlap(self, reference_admit_rate: float) -> None:
        self.transferability = reference_admit_rate
        needed = self._settings.min_overlap
        if self._high_overlap is not None:
            needed += -self._settings.hysteresis if self._high_overlap else self._settings.hysteresis
        self._high_overlap = reference_admit_rate >= needed

    def regime(self, prior: str) -> Regime | None:
        if not self._settings.enabled or self._high_overlap is None:
            return None
        return Regime(2 * (prior in self._settings.cloned) + (not self._high_overlap))

    def advance(self, prior: str, elapsed: float) -> None:
        """After `elapsed` of the budget. The threshold tightens at once, but relaxes gradually."""
        if (regime := self.regime(prior)) is not None:
            target = self._settings.threshold[regime]
            shortfall = max(0.0, target - (self._threshold or target))
            self._threshold = target - shortfall * 0.5 ** (elapsed / _RELAXING_HALF_LIFE)

    def multipliers(self, prior: str, progress: float) -> Multipliers:
        settings, regime = self._settings, self.regime(prior)
        if regime is None or self.transferability is None:
            return Multipliers()
        # Regime IV starts with little plasticity, and regains it as online data accumulates.
        caution = 1 - progress if regime is Regime.CLONED_LOW_OVERLAP else 1.0
        return Multipliers(
            kl=settings.kl[regime] ** caution * (1 + settings.coupling * (1 - self.transferability)),
            threshold=min(settings.threshold[regime], self._threshold or settings.threshold[regime]),
            offline_mass=settings.offline_mass[regime],
            update_ratio=settings.update_ratio[regime],
            step_size=settings.step_size[regime] ** caution,
            exploration=settings.exploration[regime] ** caution,
            gate_frequency=settings.gate_frequency[regime],
        )


@dataclass(frozen=True)
class UpdateRequest:
    updates: int
    hyperparameters: Hyperparameters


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
        self.reach = settings.residual.first_reach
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
            failure_reward=self.failure_reward,
            reach=self.reach,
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
        if overlap.tolerance is not None:
            self._adaptation = adapted(self._adaptation, overlap.tolerance / self._settings.replay.threshold)

    def adapt_reach(self, shortfall: float) -> None:
        """After a candidate's episode. `shortfall` is how far it fell below the floor, in total losses."""
        factor, residual = _REACH_GROWTH if shortfall <= 0 else 0.25**shortfall, self._settings.residual
        self.reach = min(max(self.reach * factor, residual.first_reach), residual.max_reach)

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
        earning = min(steps, max(0, self._clock + steps - self._settings.learner.warmup_steps))
        self._updates += earning * self._settings.learner.update_ratio * self.multipliers.update_ratio
        self._kl_setbacks *= remaining
        self._replay_setbacks *= remaining
        self._regimes.advance(self.prior, elapsed)
        self._clock += steps


def adapted(scale: float, tolerated: float) -> float:
    """The next multiple of `replay.threshold`. One measurement is noisy, so it goes halfway, in logarithms."""
    return (scale * min(max(tolerated, _NARROWEST), _WIDEST)) ** 0.5


def overlap_notices(overlap: Overlap, settings: ReplaySettings, steps: int) -> Iterator[tuple[str, str]]:
    """Subjects, and a sentence on each."""
    if overlap.fallback is not None:
        cause = f"At step {steps:,} the mismatch estimator gave no scores: {overlap.fallback.rstrip('.')}."
        yield f"fallback {overlap.fallback}", f"{cause} Until it does, the run learns from online rows only."
    if overlap.reward_only_share >= _NOTABLE_SHARE:
        found = f"{overlap.reward_only_share:.0%} of the offline rows had the target's dynamics but another reward"
        yield "reward", f"At step {steps:,}, {found}. {_REWARD_SEQUELS[settings.reward]}"
