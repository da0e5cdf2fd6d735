"""The priors' bounds, when their episodes come a round at a time and some may have been left out."""

from collections.abc import Sequence

from twbr_rllib.bounds.interval import harmonic_share
from twbr_rllib.control.messages import Outcome
from twbr_rllib.control.prior_evaluation import PriorEvaluation
from twbr_rllib.control.priors import PriorChoice
from twbr_rllib.settings.run import RunSettings


def opening_delta(settings: RunSettings, opening: int) -> float:
    """Any upload may be withdrawn or incomplete, so delta is kept back to start the priors' bounds afresh."""
    return settings.gate.delta * settings.prior_choice.delta_share * harmonic_share(opening)


class RoundPriorEvaluation(PriorEvaluation):
    """`choice` holds every episode, and the tightest bounds that any sample without a gap has given."""

    @property
    def openings(self) -> int:
        return self._openings

    @property
    def is_blank(self) -> bool:
        return self.valuation is None and not any(self._first.values())

    def look_first_at(self, episodes: int) -> None:
        """Before any episode. Looks within a round could change nothing, and would only spend delta."""
        self._first_look = episodes
        self.choice, self._sample = self._blank(), self._blank()

    def bridge_gap(self) -> None:
        """After episodes that were left out, perhaps for their returns. The bounds so far stand, but the same sample
        cannot go on, so later episodes form a new one with a delta of its own."""
        self._openings += 1
        self._pay()
        self._sample = self._blank()

    def start_over(self, steps: int) -> None:
        self._open(steps)

    def _add(self, name: str, outcomes: Sequence[Outcome]) -> None:
        record, sample = self.choice.records[name], self._sample.records[name]
        lower, upper = record.lower, record.upper
        record.add(outcomes)
        sample.add(outcomes)
        record.lower, record.upper = max(lower, sample.lower), min(upper, sample.upper)

    def _open(self, steps: int) -> None:
        spent = self.delta_spent
        super()._open(steps)
        self.delta_spent = spent
        self._pay()
        self.look_first_at(self._settings.prior_choice.episodes)

    def _pay(self) -> None:
        if self._settings.gate.baseline is None and not self._plan.is_bar_measured:
            self.delta_spent += opening_delta(self._settings, self._openings)

    def _blank(self) -> PriorChoice:
        prior_choice = self._settings.prior_choice.model_copy(update={"episodes": self._first_look})
        settings = self._settings.model_copy(update={"prior_choice": prior_choice})
        return PriorChoice(
            settings, self._plan.bound, self._hashes, opening_delta(settings, self._openings), self._trained
        )
