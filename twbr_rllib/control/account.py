"""What uncertified policies may cost, on every run and with no statistics, as in conservative bandits (Wu et al.).

balance = allowance + Σ over episodes (counted return - floor)
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from twbr_rllib.control.episodes import Outcome, Valuation
from twbr_rllib.settings.gate import GateSettings

DEFAULT_MAX_FAILURES = 3


def default_losses(side_by_side: int) -> int:
    """The default allowance, in total losses: those that one wave of episodes reserves, and two more."""
    return side_by_side + 2


@dataclass(frozen=True)
class Entry:
    """One episode, as it was booked."""

    counted_return: float
    failed: bool
    balance: float


class Account:
    """An uncertified episode starts only if the balance could absorb its total loss, so none overdraws it."""

    def __init__(self, settings: GateSettings, side_by_side: int) -> None:
        self.valuation: Valuation | None = None  # None until the priors have played their first episodes
        self.floor = math.nan
        self.allowance = self.balance = 0.0
        self.failed: list[Outcome] = []  # candidates' episodes, as they were played
        self.max_failures: float = settings.max_failures or DEFAULT_MAX_FAILURES
        self._settings, self._side_by_side = settings, side_by_side

    @property
    def total_loss(self) -> float:
        assert self.valuation is not None
        return max(self.floor - self.valuation.failure_return, 0.0)

    @property
    def affordable(self) -> float:
        """The uncertified episodes that may start side by side."""
        if self.valuation is None or self.balance < 0:
            return 0
        return self.balance // self.total_loss if self.total_loss else math.inf

    @property
    def failures(self) -> int:
        """Of candidates."""
        return len(self.failed)

    @property
    def failures_left(self) -> float:
        return max(self.max_failures - self.failures, 0)

    def revalue(self, valuation: Valuation, floor: float) -> None:
        """While no episode is under way. A drift clears only what came of a stale floor and failure return: the
        deployed policy's debt, and the failures that are none by the new valuation."""
        is_new, self.valuation, self.floor = valuation != self.valuation, valuation, floor
        if is_new:
            derived = default_losses(self._side_by_side) * self.total_loss
            allowance = max(self.allowance, derived if self._settings.allowance is None else self._settings.allowance)
            self.balance, self.allowance = max(self.balance, 0.0) + allowance - self.allowance, allowance
            self.failed = [outcome for outcome in self.failed if valuation.counted(outcome).failed]

    def credit(self, first_episodes: Sequence[Outcome]) -> None:
        """The priors' first episodes came before there was a floor. What they earned counts, and they owe nothing."""
        self.balance += max(0.0, math.fsum(outcome.episode_return - self.floor for outcome in first_episodes))

    def tolerate_failures(self, *, are_routine: bool) -> None:
        """Where the prior often fails too, as a hopping robot does, learning needs many failures."""
        self.max_failures = self._settings.max_failures or (math.inf if are_routine else DEFAULT_MAX_FAILURES)

    def book(self, outcome: Outcome, *, is_a_candidates: bool) -> Entry:
        assert self.valuation is not None
        counted = self.valuation.counted(outcome)
        self.balance += counted.episode_return - self.floor
        if is_a_candidates and counted.failed:
            self.failed.append(outcome)
        return Entry(counted.episode_return, counted.failed, self.balance)
