"""Taking candidates through the screen and the gate, and keeping the record of the decisions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from twbr_rllib.control.assumptions import broken_range
from twbr_rllib.control.calendar import Calendar
from twbr_rllib.control.forecast import standing_obstacle
from twbr_rllib.control.gate import Gate, Terms
from twbr_rllib.control.messages import Outcome, Request
from twbr_rllib.control.plan import Plan
from twbr_rllib.control.priors import PriorChoice
from twbr_rllib.control.screen import critics_object, rollouts_object
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.rows import GateRow, Verdict
from twbr_rllib.settings.gate import lowered
from twbr_rllib.settings.run import RunSettings


@dataclass
class _Trial:
    policy_hash: str
    gate: Gate
    last: bool
    screening: bool
    room: float  # the steps that its gate may still play
    rollouts: list[Outcome] = field(default_factory=list)


class Certifier:
    def __init__(self, settings: RunSettings, plan: Plan, notices: dict[str, str]) -> None:
        self.calendar = Calendar(settings, plan)
        self.decisions: list[GateRow] = []
        self.guaranteed = plan.bound.guaranteed
        self.ratchet = -math.inf
        self._settings, self._plan, self._notices = settings, plan, notices
        self._trial: _Trial | None = None
        self._warn(standing_obstacle(settings, plan))

    def consider(
        self, policy_hash: str, predicted_gains: Sequence[float], choice: PriorChoice, steps: int, mean_length: float
    ) -> None:
        """Open a trial, unless it would run an uncertified policy for nothing. The last gate is never screened."""
        calendar, screen, last = self.calendar, self._settings.screen, self.calendar.is_last(steps)
        delta = calendar.next_delta(1 if last else calendar.gates_left(steps, mean_length))
        terms = self._terms(choice, delta, calendar.max_episodes(steps, mean_length))
        doubted = not last and screen.kind == "critics" and critics_object(screen, predicted_gains)
        if doubted or terms.max_episodes < self._settings.gate.episodes:
            self.skip(steps)
        elif (gate := self._gate(terms)).obstacle():
            self.warn_if_hopeless(choice)
            self.skip(steps)
        else:
            screening = screen.kind == "rollouts" and not last
            self._trial = _Trial(policy_hash, gate, last, screening, calendar.room(steps))

    def skip(self, steps: int) -> None:
        self._end_turn(steps, last=self.calendar.is_last(steps))

    def request(self) -> Request | None:
        if (trial := self._trial) is None:
            return None
        if trial.screening:
            episodes = self._settings.screen.episodes - len(trial.rollouts)
            return Request(Purpose.GATE, trial.policy_hash, episodes, self._plan.screen_steps)
        episodes = int(min(trial.gate.next_wave, trial.room / self._plan.episode_steps))
        return Request(Purpose.GATE, trial.policy_hash, episodes, self._plan.episode_steps)

    def record(self, outcomes: Sequence[Outcome], choice: PriorChoice, steps: int) -> GateRow | None:
        """The decision, if these episodes bring one."""
        trial = self._trial
        assert trial is not None
        played = sum(outcome.length for outcome in outcomes)
        self.calendar.spend_steps(played)
        if trial.screening:
            self._screen(trial, outcomes, choice, steps)
            return None
        trial.gate.add(outcomes)
        trial.room -= played
        if trial.gate.verdict is None and trial.room >= self._plan.episode_steps:
            return None
        verdict = trial.gate.verdict or Verdict.INCONCLUSIVE
        decision = trial.gate.row(steps, trial.policy_hash, verdict, guaranteed=self.guaranteed)
        self.decisions.append(decision)
        self.calendar.spend_delta(trial.gate.terms.delta)
        self.calendar.review(passed=verdict is Verdict.PASS, episodes=decision.episodes, steps=steps)
        if verdict is Verdict.PASS and self._settings.gate.ratchet:
            self.ratchet = max(self.ratchet, lowered(decision.lower, self._settings.gate.epsilon))
        self._end_turn(steps, last=trial.last)
        return decision

    def check_ranges(self, outcomes: Sequence[Outcome]) -> None:
        if self.guaranteed and (notice := broken_range(self._settings.gate, outcomes)):
            self.guaranteed = False
            self.decisions = [replace(decision, guaranteed=False) for decision in self.decisions]
            self._notices["void"] = notice

    def warn_if_hopeless(self, choice: PriorChoice) -> None:
        """Judged by the best terms that a gate can still get: those of the last, with no other held before it."""
        if not self.calendar.closed:
            terms = self._terms(choice, self.calendar.next_delta(1), self._plan.last_gate_episodes)
            if obstacle := self._gate(terms).obstacle():
                self._warn(f"No candidate can pass the gate as things stand: {obstacle}.")

    def _screen(self, trial: _Trial, outcomes: Sequence[Outcome], choice: PriorChoice, steps: int) -> None:
        screen = self._settings.screen
        trial.rollouts.extend(outcomes)
        trial.screening = len(trial.rollouts) < screen.episodes
        if not trial.screening and rollouts_object(screen, self._settings.gate.epsilon, choice, trial.rollouts):
            self._end_turn(steps, last=False)

    def _end_turn(self, steps: int, *, last: bool) -> None:
        self._trial = None
        self.calendar.wait_from(steps)
        self.calendar.closed = last

    def _terms(self, choice: PriorChoice, delta: float, max_episodes: int) -> Terms:
        return Terms(max(choice.bar, self.ratchet), max(choice.floor, self.ratchet), delta, max_episodes)

    def _gate(self, terms: Terms) -> Gate:
        return Gate(self._settings.gate, self._plan.bound, terms)

    def _warn(self, notice: str | None) -> None:
        if notice is not None:
            self._notices.setdefault("hopeless", notice)
