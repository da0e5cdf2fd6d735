"""The priors' bounds, when their episodes come a round at a time and some may have been aborted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from twbr_rllib.bounds.looks import harmonic_share
from twbr_rllib.control.messages import Outcome, Request
from twbr_rllib.control.priors import PriorChoice
from twbr_rllib.control.survey import Survey
from twbr_rllib.settings.run import RunSettings


@dataclass(frozen=True, slots=True)
class Abort(Outcome):
    """An episode that was stopped early. `episode_return` is the worst that it could have come to."""

    best_return: float = 0.0


def opening_delta(settings: RunSettings, opening: int) -> float:
    """Any upload may be withdrawn or incomplete, so delta is kept back to start the priors' bounds afresh."""
    return settings.gate.delta * settings.prior_choice.delta_share * harmonic_share(opening)


class RoundSurvey(Survey):
    """An abort counts at its worst in a prior's lower bound, and at its best in the upper one, which sets the bar."""

    @property
    def openings(self) -> int:
        return self._openings

    @property
    def is_blank(self) -> bool:
        return not any(record.outcomes for record in self.choice.records.values())

    def lacking(self) -> dict[str, int]:
        """The episodes that each prior still needs for its first look."""
        counts = {name: self._first_look - len(record.outcomes) for name, record in self.choice.records.items()}
        return {name: count for name, count in counts.items() if count > 0}

    def look_first_at(self, episodes: int) -> None:
        """Before any episode. Looks within a round could change nothing, and would only spend delta."""
        self._first_look = episodes
        self.choice, self._at_worst, self._at_best = self._blank(), self._blank(), self._blank()

    def bridge_gap(self) -> None:
        """After episodes that were left out, perhaps for their returns. The bounds so far stand, but the same sample
        cannot go on, so later episodes form a new one with a delta of its own."""
        self._openings += 1
        self._pay()
        self._at_worst, self._at_best = self._blank(), self._blank()

    def request(self, steps: int, limit: int) -> Request | None:
        """Only what the opening lacks. Each round's plan decides on the rest."""
        return next(map(self._request, self.lacking()), None)

    def record(self, request: Request, outcomes: Sequence[Outcome]) -> None:
        assert request.prior is not None
        choices = self.choice, self._at_worst, self._at_best
        record, at_worst, at_best = (choice.records[request.prior] for choice in choices)
        lower, upper = record.lower, record.upper
        super().record(request, outcomes)
        at_worst.add(outcomes)
        at_best.add(
            [replace(one, episode_return=one.best_return) if isinstance(one, Abort) else one for one in outcomes]
        )
        record.lower, record.upper = max(lower, at_worst.lower), min(upper, at_best.upper)

    def start_over(self, steps: int) -> None:
        self._open(steps)

    def _open(self, steps: int) -> None:
        spent = self.delta_spent
        super()._open(steps)
        self.delta_spent = spent
        self._pay()
        self.look_first_at(self._settings.prior_choice.episodes)

    def _pay(self) -> None:
        if self._settings.gate.baseline is None:
            self.delta_spent += opening_delta(self._settings, self._openings)

    def _blank(self) -> PriorChoice:
        prior_choice = self._settings.prior_choice.model_copy(update={"episodes": self._first_look})
        settings = self._settings.model_copy(update={"prior_choice": prior_choice})
        return PriorChoice(settings, self._plan.bound, self._hashes, opening_delta(settings, self._openings))
