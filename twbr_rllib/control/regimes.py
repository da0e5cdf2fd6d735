"""The four regimes of section 4 of the paper, as a state with hysteresis."""

from dataclasses import dataclass
from enum import IntEnum

from twbr_rllib.settings.control import RegimeSettings

_RELAXING_HALF_LIFE = 0.05  # of the budget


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
