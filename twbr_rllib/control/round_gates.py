"""The gate, when its episodes come a round at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from twbr_rllib.control.calendar import Calendar
from twbr_rllib.control.certifier import Certifier
from twbr_rllib.control.gate import Gate, Terms
from twbr_rllib.control.messages import Outcome
from twbr_rllib.control.plan import Plan
from twbr_rllib.control.priors import PriorChoice
from twbr_rllib.records.rows import Verdict
from twbr_rllib.settings.run import RunSettings


@dataclass(frozen=True)
class GateSize:
    """Known before the gate's first episode."""

    first_look: int  # the candidate's episodes in its first round
    max_episodes: int
    gates_left: int  # this one included


def gate_size(settings: RunSettings, plan: Plan, now: int, later: Sequence[int], held: int) -> GateSize:
    """From the episodes that a candidate can have in this round, and in each later one."""
    most = min(settings.gate.max_episodes or max(now, plan.gate_episodes), now + sum(later))
    rounds_each = math.ceil(most / now)
    return GateSize(min(now, most), most, min((1 + len(later)) // rounds_each or 1, settings.gate.count - held))


class RoundCalendar(Calendar):
    """Each round says what its gate may have. Delta is divided as in any run."""

    def __init__(self, settings: RunSettings, plan: Plan) -> None:
        super().__init__(settings, plan)
        self.closed = False
        self.size = GateSize(settings.gate.episodes, settings.gate.episodes, 1)

    def is_last(self, steps: int) -> bool:
        return self.size.gates_left == 1

    def gates_left(self, steps: int, mean_length: float) -> int:
        return self.size.gates_left

    def room(self, steps: int) -> float:
        return math.inf

    def max_episodes(self, steps: int, mean_length: float) -> int:
        return self.size.max_episodes


class RoundGate(Gate):
    """Once it is spoiled, its episodes may still show harm, but they can pass nothing."""

    is_spoiled = False

    def add(self, outcomes: Sequence[Outcome]) -> None:
        super().add(outcomes)
        if self.is_spoiled and self.verdict is not Verdict.HARMFUL:
            self.verdict = Verdict.INCONCLUSIVE


class RoundCertifier(Certifier):
    calendar: RoundCalendar

    def __init__(self, settings: RunSettings, plan: Plan, notices: dict[str, str]) -> None:
        super().__init__(settings, plan, notices)
        self.calendar = RoundCalendar(settings, plan)
        self.held = 0
        self.played = 0  # the episodes of the open gate

    @property
    def gate(self) -> RoundGate | None:
        """The open one. It stays open from round to round while its candidate is promising and has episodes left."""
        gate = self._trial and self._trial.gate
        return gate if isinstance(gate, RoundGate) else None

    def obstacle(self, choice: PriorChoice, size: GateSize) -> str | None:
        terms = self._terms(choice, self.calendar.next_delta(size.gates_left), size.max_episodes)
        return self._sized_gate(terms, size).obstacle()

    def warn_if_hopeless(self, choice: PriorChoice) -> None:
        """Each round's plan says so instead, since the next round may be larger."""

    def break_off(self, steps: int) -> None:
        """End the open gate with no verdict. Its delta is spent all the same."""
        if self._trial is not None:
            self.calendar.spend_delta(self._trial.gate.terms.delta)
            self._end_turn(steps, last=self._trial.last)

    def skip(self, steps: int) -> None:
        """A candidate that was handed out has had its turn, or a failure could be undone by voiding its round."""
        self.calendar.spend_delta(self.calendar.next_delta(self.calendar.size.gates_left))
        super().skip(steps)

    def _end_turn(self, steps: int, *, last: bool) -> None:
        super()._end_turn(steps, last=last)
        self.held, self.played = self.held + 1, 0

    def _gate(self, terms: Terms) -> Gate:
        return self._sized_gate(terms, self.calendar.size)

    def _sized_gate(self, terms: Terms, size: GateSize) -> RoundGate:
        return RoundGate(self._settings.gate.model_copy(update={"episodes": size.first_look}), self._plan.bound, terms)
