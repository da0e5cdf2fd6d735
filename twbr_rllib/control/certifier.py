"""Taking candidates through the gate, and keeping the record of its verdicts.

An optional screen (section 10 of the paper) may skip a gate. It never passes a candidate.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

import numpy as np

from twbr_rllib.bounds.betting import BETTING
from twbr_rllib.bounds.student import standard_error
from twbr_rllib.control.budget import BudgetPlan, GateSchedule, with_margin
from twbr_rllib.control.episodes import Outcome, Request, broken_range
from twbr_rllib.control.gate import Gate, Terms
from twbr_rllib.control.priors import PriorChoice
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.rows import GateRow, Verdict
from twbr_rllib.settings.gate import ScreenSettings, Slack, lowered
from twbr_rllib.settings.run import RunSettings

LEAST_DELTA = 1e-9  # less is what rounding left over


@dataclass(frozen=True)
class Reference:
    """What a candidate is held against."""

    priors: PriorChoice
    failure_return: float
    deployed_returns: Sequence[float]


@dataclass
class Test:
    """A candidate and its gate."""

    policy_hash: str
    gate: Gate
    room: float = math.inf  # the steps that it may still play
    screening: bool = False
    rollouts: list[Outcome] = field(default_factory=list)


class Certifier:
    def __init__(self, settings: RunSettings, plan: BudgetPlan) -> None:
        self.gate_schedule = GateSchedule(settings, plan)
        self.decisions: list[GateRow] = []
        self.guaranteed = plan.bound.guaranteed
        self.ratchet = -math.inf
        self.test: Test | None = None  # the open one
        self.unfinished: Test | None = None  # the last gate, if it ran out of episodes while it was promising
        self.notices: dict[str, str] = {}
        self.settings, self.plan = settings, plan

    def pass_of(self, policy_hash: str) -> GateRow | None:
        passes = (row for row in reversed(self.decisions) if row.verdict is Verdict.PASS)
        return next((row for row in passes if row.policy_hash == policy_hash), None)

    def obstacle(self, reference: Reference) -> str | None:
        """Judged by the best terms that a gate can still get: those of the last, with no other held before it."""
        return self.last_gate(reference).obstacle()

    def plan_ahead(self, reference: Reference, typical: Sequence[Outcome], steps: int, episodes: int) -> None:
        """Sizes the gates to come for a candidate whose episodes are like `typical`."""
        if self.plan.bound == BETTING and typical:
            self.gate_schedule.expect(self.last_gate(reference).episodes_for_the_bounds(typical), steps, episodes)

    def is_worth_a_gate(self, reference: Reference, typical: Sequence[Outcome], steps: int, mean_length: float) -> bool:
        """Where trials do the learning, a gate before the last is held only if it is likely to be a quick gain."""
        terms = self._next_terms(reference, steps, mean_length)
        expected = fmean(one.episode_return for one in typical) if typical else -math.inf
        # A fallback that is in place gives way only to one that is better by epsilon.
        gain_from = lowered(expected, self.settings.gate.epsilon) if self._has_passed else expected
        if expected <= terms.bar or gain_from <= terms.deployed_return:
            return False
        if self.plan.bound != BETTING:
            return True
        needed = self._gate(terms).episodes_needed(typical)
        return with_margin(needed) <= terms.max_episodes and needed <= self.plan.quick_gate_episodes

    def consider(
        self, policy_hash: str, predicted_gains: Sequence[float], reference: Reference, steps: int, mean_length: float
    ) -> None:
        """Open a test, unless it would run an uncertified policy for nothing. The last gate is never screened."""
        screen, terms = self.settings.screen, self._next_terms(reference, steps, mean_length)
        doubted = not terms.is_last and screen.kind == "critics" and critics_reject(screen, predicted_gains)
        if doubted or terms.max_episodes < self.settings.gate.episodes or self._is_futile(terms, reference):
            self.skip(steps)
        else:
            screening = screen.kind == "rollouts" and not terms.is_last
            self.test = Test(policy_hash, self._gate(terms), self.gate_schedule.room(steps), screening)
            self.gate_schedule.closed = terms.is_last

    def skip(self, steps: int) -> None:
        self.end_turn(steps, last=self.gate_schedule.is_last(steps))

    def request(self) -> Request | None:
        if (test := self.test) is None:
            return None
        if test.screening:
            episodes = self.settings.screen.episodes - len(test.rollouts)
            return Request(Purpose.GATE, test.policy_hash, episodes, self.plan.screen_steps)
        episodes = int(min(test.gate.next_wave, test.room / self.plan.episode_steps))
        return Request(Purpose.GATE, test.policy_hash, episodes, self.plan.episode_steps)

    def record(self, outcomes: Sequence[Outcome], steps: int) -> GateRow | None:
        """The decision, if these episodes bring one."""
        test, played = self.test, sum(outcome.length for outcome in outcomes)
        assert test is not None
        self.gate_schedule.spend_steps(played)
        test.gate.add(outcomes)
        test.room -= played
        return self.close(steps) if test.gate.verdict or test.room < self.plan.episode_steps else None

    def record_rollouts(self, outcomes: Sequence[Outcome], priors: PriorChoice, steps: int) -> None:
        test, screen = self.test, self.settings.screen
        assert test is not None
        self.gate_schedule.spend_steps(sum(outcome.length for outcome in outcomes))
        test.rollouts.extend(outcomes)
        test.screening = len(test.rollouts) < screen.episodes
        if rollouts_reject(screen, self.settings.gate.epsilon, priors, test.rollouts):
            self.end_turn(steps, last=False)

    def close_if_out_of_room(self, room: float, steps: int) -> None:
        """The deployed policy uses the budget up too, while a gate waits for the account."""
        if (test := self.test) is not None:
            test.room = min(test.room, room)
            if test.room < self.plan.episode_steps:
                self.close(steps)

    def close(self, steps: int) -> GateRow | None:
        """End the open test, which is inconclusive unless it has a verdict. One with no episodes spends nothing."""
        if (test := self.test) is None:
            return None
        gate, decision = test.gate, None
        if gate.outcomes:
            verdict = gate.verdict or Verdict.INCONCLUSIVE
            guaranteed = gate.bound.guaranteed and not self.is_void
            decision = gate.row(steps, test.policy_hash, verdict, guaranteed=guaranteed)
            self.decisions.append(decision)
            self.gate_schedule.spend_delta(gate.terms.delta)
            if verdict is Verdict.PASS and self.settings.gate.ratchet:
                self.ratchet = max(self.ratchet, lowered(decision.lower, self.settings.gate.epsilon))
            if verdict is Verdict.INCONCLUSIVE and gate.terms.is_last and gate.is_promising:
                self.unfinished = test
        self.end_turn(steps, last=gate.terms.is_last)
        return decision

    def sequel(self, reference: Reference, policy_hash: str) -> Test | None:
        """A guaranteed test of that policy, for after the budget: the unfinished one, or one with the unused delta."""
        if self.is_void:
            return None
        if self.unfinished is not None and self.unfinished.gate.bound == BETTING:
            return self.unfinished
        delta = self.plan.gates_delta - math.fsum(row.delta or 0 for row in self.decisions if row.guaranteed)
        if delta < LEAST_DELTA:
            return None
        terms = self.terms(reference, delta, self.settings.gate.episodes, is_last=True)
        gate = Gate(self.settings.gate, BETTING, replace(terms, deployed_return=-math.inf))
        return None if terms.bar == math.inf or terms.bar < terms.failure_return else Test(policy_hash, gate)

    def reopen(self, sequel: Test, episodes: int) -> None:
        """A gate that goes on keeps one row, and pays its delta once."""
        if sequel.gate.outcomes:
            self.decisions.pop()
            self.gate_schedule.refund(sequel.gate.terms.delta)
        else:
            self.gate_schedule.delta_spent = math.fsum(row.delta or 0 for row in self.decisions if row.guaranteed)
        self.gate_schedule.closed = True
        self.test, self.unfinished = Test(sequel.policy_hash, sequel.gate.lengthened(episodes)), None

    @property
    def is_void(self) -> bool:
        return "void" in self.notices

    def check_ranges(self, outcomes: Sequence[Outcome]) -> None:
        if self.guaranteed and (notice := broken_range(self.settings.gate, outcomes)):
            self.guaranteed = False
            self.decisions = [replace(decision, guaranteed=False) for decision in self.decisions]
            self.notices["void"] = notice

    @property
    def _has_passed(self) -> bool:
        return any(row.verdict is Verdict.PASS for row in self.decisions)

    def _is_futile(self, terms: Terms, reference: Reference) -> bool:
        """A last gate that is too short is still worth starting if it can be lengthened."""
        can_go_on = terms.is_last and self.plan.bound == BETTING
        return bool(self.obstacle(reference) if can_go_on else self._gate(terms).obstacle())

    def end_turn(self, steps: int, *, last: bool) -> None:
        self.test = None
        self.gate_schedule.wait_from(steps)
        self.gate_schedule.closed = last

    def last_gate(self, reference: Reference) -> Gate:
        most = max(self.plan.last_gate_episodes, self.settings.gate.episodes)
        return self._gate(self.terms(reference, self.gate_schedule.next_delta(1), most, is_last=True))

    def _next_terms(self, reference: Reference, steps: int, mean_length: float) -> Terms:
        gate_schedule, is_last = self.gate_schedule, self.gate_schedule.is_last(steps)
        delta = gate_schedule.next_delta(1 if is_last else gate_schedule.gates_left(steps, mean_length))
        return self.terms(reference, delta, gate_schedule.max_episodes(steps, mean_length), is_last=is_last)

    def terms(self, reference: Reference, delta: float, max_episodes: int, *, is_last: bool) -> Terms:
        priors, deployed = reference.priors, reference.deployed_returns
        return Terms(
            bar=max(priors.bar, self.ratchet),
            floor=max(priors.floor, self.ratchet),
            delta=delta,
            max_episodes=max_episodes,
            failure_return=reference.failure_return,
            prior_failure_rate=priors.yardstick.failure_rate,
            deployed_return=fmean(deployed) if deployed else -math.inf,
            deployed_error=standard_error(deployed),
            is_last=is_last,
        )

    def _gate(self, terms: Terms) -> Gate:
        return Gate(self.settings.gate, self.plan.bound, terms)


def critics_reject(settings: ScreenSettings, predicted_gains: Sequence[float]) -> bool:
    return bool(np.quantile(predicted_gains, settings.quantile) < 0)


def rollouts_reject(settings: ScreenSettings, epsilon: Slack, choice: PriorChoice, rollouts: Sequence[Outcome]) -> bool:
    """The candidate fails where the best prior never has, or starts worse by more than that part of epsilon."""
    best = choice.records[choice.leader]
    if choice.yardstick.failure_rate == 0 and any(rollout.failed for rollout in rollouts):
        return True
    slack = (best.mean - lowered(best.mean, epsilon)) * settings.length
    is_worse = fmean(rollout.episode_return for rollout in rollouts) < _usual_start(choice) - slack
    return is_worse and len(rollouts) >= settings.episodes


def as_a_whole_episode(rollout: Outcome, choice: PriorChoice, horizon: int) -> Outcome:
    """For the account. A truncated rollout earns nothing, and owes what it lost against the best prior's start."""
    if rollout.failed:
        return rollout
    loss = max(0.0, _usual_start(choice) - rollout.episode_return)
    return replace(rollout, episode_return=choice.floor - loss, length=horizon)


def _usual_start(choice: PriorChoice) -> float:
    return fmean(outcome.early_return for outcome in choice.records[choice.leader].outcomes)
