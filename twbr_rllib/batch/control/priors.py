"""The priors' bounds, when their episodes come a round at a time and some may have been left out."""

from collections.abc import Sequence

from twbr_rllib.bounds.interval import harmonic_share
from twbr_rllib.control.episodes import Outcome
from twbr_rllib.control.priors import PriorEvaluation
from twbr_rllib.settings.run import RunSettings


def opening_delta(settings: RunSettings, opening: int) -> float:
    """Any upload may be withdrawn or incomplete, so delta is kept back to start the priors' bounds afresh."""
    return settings.gate.delta * settings.prior_choice.delta_share * harmonic_share(opening)


class RoundPriorEvaluation(PriorEvaluation):
    """`choice` holds every episode, and the tightest bounds that any sample without a gap has given."""

    @property
    def delta(self) -> float:
        return opening_delta(self.settings, self.openings)

    @property
    def is_blank(self) -> bool:
        return self.valuation is None and not any(self.first.values())

    def open(self, steps: int) -> None:
        super().open(steps)
        self._sample = self.blank_choice()

    def look_first_at(self, episodes: int) -> None:
        """Before any episode. Looks within a round could change nothing, and would only spend delta."""
        self.first_look = episodes
        self.choice, self._sample = self.blank_choice(), self.blank_choice()

    def bridge_gap(self) -> None:
        """After episodes that were left out, perhaps for their returns. The bounds so far stand, but the same sample
        cannot go on, so later episodes form a new one with a delta of its own."""
        self.pay_for_a_sample()
        self._sample = self.blank_choice()

    def start_over(self, steps: int) -> None:
        self.open(steps)

    def add(self, name: str, outcomes: Sequence[Outcome]) -> None:
        record, sample = self.choice.records[name], self._sample.records[name]
        lower, upper = record.lower, record.upper
        record.add(outcomes)
        sample.add(outcomes)
        record.lower, record.upper = max(lower, sample.lower), min(upper, sample.upper)
