"""The newest candidate's episodes: how much noise they get, and what they say of its return."""

from collections.abc import Sequence
from statistics import fmean, median

from twbr_rllib.control.episodes import Outcome

PROBE_EVERY = 4  # trials; one of them has no noise, to show what a gate would see
_FIRST_NOISE, _LEAST_NOISE, _NOISE_GROWTH = 0.25, 0.1, 2.0
_RECENT, _RECENT_PROBES, _TREND = 4, 2, 12


class Trials:
    """Nothing here is evidence for a certificate. It decides how to explore, and when a gate is worth its delta."""

    def __init__(self) -> None:
        self.policy_hash: str | None = None  # the candidate that plays next
        self.noise = _FIRST_NOISE  # a share of the candidate's own
        self._offers = 0
        self.recent: list[Outcome] = []
        self.probes: list[Outcome] = []
        self.trend: list[float] = []  # the last returns, oldest first

    @property
    def next_noise(self) -> float:
        """Of the next candidate that is offered."""
        return 0.0 if (self._offers + 1) % PROBE_EVERY == 0 else self.noise

    @property
    def is_probing(self) -> bool:
        return self._offers % PROBE_EVERY == 0

    @property
    def typical(self) -> Sequence[Outcome]:
        """Episodes like those that the candidate would play without noise. Both kinds tend to fall short of them."""
        samples = [sample for sample in (self.recent, self.probes) if sample]
        return max(samples, key=lambda sample: fmean(one.episode_return for one in sample), default=())

    @property
    def expected_return(self) -> float | None:
        return fmean(one.episode_return for one in typical) if (typical := self.typical) else None

    @property
    def have_levelled_off(self) -> bool:
        """The newest trials did no better than those before. Medians, since one fall shows no trend."""
        return len(self.trend) >= 2 * _RECENT and median(self.trend[-_RECENT:]) <= median(self.trend[:_RECENT])

    def offer(self, policy_hash: str) -> None:
        self.policy_hash = policy_hash
        self._offers += 1

    def see(self, outcomes: Sequence[Outcome], *, has_noise: bool) -> None:
        self.recent = [*self.recent, *outcomes][-_RECENT:]
        self.trend = [*self.trend, *(one.episode_return for one in outcomes)][-_TREND:]
        if not has_noise:
            self.probes = [*self.probes, *outcomes][-_RECENT_PROBES:]

    def adapt_noise(self, shortfall: float) -> None:
        """Noise grows while it stays above the floor. `shortfall` is how far below it fell, in total losses."""
        factor = _NOISE_GROWTH if shortfall <= 0 else 0.25**shortfall
        self.noise = min(max(self.noise * factor, _LEAST_NOISE), 1.0)

    def forget(self) -> None:
        """The candidate was rolled back, or the target has changed."""
        self.policy_hash, self.recent, self.probes, self.trend = None, [], [], []
