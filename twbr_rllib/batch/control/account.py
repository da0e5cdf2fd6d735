"""The account and the trials, when episodes come a round at a time and uploads can be withdrawn.

A withdrawal takes gains back, and refunds no loss and no failure.
"""

import math
from collections.abc import Sequence

from twbr_rllib.control.account import Account
from twbr_rllib.control.episodes import Outcome, Valuation
from twbr_rllib.control.trials import Trials
from twbr_rllib.settings.gate import GateSettings


class RoundAccount(Account):
    def __init__(self, settings: GateSettings, side_by_side: int) -> None:
        super().__init__(settings, side_by_side)
        self.owed = 0.0  # withdrawn gains, which an open round may have been planned on
        self.has_target_changed = False  # since the last valuation

    def take_back(self, of_candidates: Sequence[float], of_others: Sequence[float]) -> None:
        """What episodes had added. The others' are netted, or a noisy prior's ups would go and its downs stay."""
        self.owed += math.fsum(max(gain, 0.0) for gain in of_candidates) + max(math.fsum(of_others), 0.0)

    def pay(self) -> None:
        self.balance, self.owed = self.balance - self.owed, 0.0

    def charge(self, outcome: Outcome) -> None:
        """For a candidate's episode that was withdrawn before it was booked."""
        before = self.balance
        self.balance = min(before, self.book(outcome, is_a_candidates=True).balance)

    def revalue(self, valuation: Valuation, floor: float) -> None:
        """Measuring the priors again after a withdrawal forgives nothing."""
        debt, failed, is_new = min(self.balance, 0.0), self.failed, valuation != self.valuation
        super().revalue(valuation, floor)
        if is_new and not self.has_target_changed:
            self.balance, self.failed = self.balance + debt, failed
        self.has_target_changed = False


class RoundTrials(Trials):
    """All of a round's episodes of one kind are by one policy, so all of them are typical."""

    def see(self, outcomes: Sequence[Outcome], *, has_noise: bool) -> None:
        if has_noise:
            self.recent = list(outcomes)
        else:
            self.probes = list(outcomes)
