"""The gate, when its episodes come a round at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from twbr_rllib.bounds.betting import BETTING
from twbr_rllib.bounds.catalog import find_bound
from twbr_rllib.bounds.interval import Bound
from twbr_rllib.control.budget import BudgetPlan
from twbr_rllib.control.certifier import LEAST_DELTA, Certifier, Reference, Test
from twbr_rllib.control.episodes import Outcome
from twbr_rllib.control.gate import Gate, Terms
from twbr_rllib.records.rows import GateRow, Reason, Verdict
from twbr_rllib.settings.gate import GateSettings
from twbr_rllib.settings.run import RunSettings


@dataclass(frozen=True)
class GateSize:
    """Known before the round's first episode."""

    first_look: int  # the candidate's episodes in this round, or in a pilot and the round after it
    max_episodes: int
    gates_left: int  # this one included
    bound: str | None = None  # if the round was planned for another than the run's


def usual_gate_limit(plan: BudgetPlan, share: int) -> int:
    """The episodes that a betting gate may take before it keeps newer candidates waiting too long."""
    return max(2 * share, plan.quick_gate_episodes, plan.max_gate_episodes)


def gate_size(
    settings: RunSettings,
    plan: BudgetPlan,
    room: int,
    later: Sequence[int],
    *,
    pilot: float,
    held: int,
    needed: float = math.inf,
) -> GateSize:
    """From the episodes that a candidate can have in this round and in each later one, and those it seems to need.

    A pilot counts as one round with the next, so that a fixed-sample bound spends no delta on so few episodes.
    """
    gate, fewest_gates = settings.gate, 1
    if later and (plan.bound == BETTING or pilot < room):
        fewest_gates = 2  # it may end early, and then the rounds that are left need delta
    if pilot < room:
        room, later = max(int(pilot) + sum(later[:1]), gate.episodes), later[1:]
    rounds, capacity = 1 + len(later), room + sum(later)
    if plan.bound == BETTING:
        expected = int(needed) if later and math.isfinite(needed) else room
        most = min(gate.max_episodes or max(usual_gate_limit(plan, room), 2 * expected), capacity)
        now, gates = min(room, expected, most), math.ceil(rounds / math.ceil(min(expected, most) / room))
    else:
        most = min(gate.max_episodes or max(room, plan.gate_episodes), capacity)
        now, gates = min(room, most), rounds // math.ceil(most / room) or 1
    return GateSize(now, most, min(max(gates, fewest_gates), max(gate.most_gates - held, 1)))


class RoundGate(Gate):
    def __init__(self, settings: GateSettings, bound: Bound, terms: Terms) -> None:
        super().__init__(settings, bound, terms)
        self.is_spoiled = False  # its episodes may still show harm, but they can pass nothing
        self.is_stopped = False  # the operator left the rest out after a failure, as the plan said

    @property
    def is_promising(self) -> bool:
        return not self.is_spoiled and super().is_promising

    def judge(self, *, at_a_look: bool) -> tuple[Verdict | None, Reason | None]:
        if self.is_stopped:
            return Verdict.HARMFUL, Reason.FAILURES
        # Giving up costs no delta, so a pilot may end a gate before its first look.
        verdict, reason = super().judge(at_a_look=at_a_look or self.bound == BETTING or not self.returns.looks)
        if self.is_spoiled and verdict is not Verdict.HARMFUL:
            return Verdict.INCONCLUSIVE, reason or Reason.RETURN
        return verdict, reason


class RoundCertifier(Certifier):
    """Each round's plan sizes its gate, so the schedule only divides delta."""

    def __init__(self, settings: RunSettings, plan: BudgetPlan) -> None:
        super().__init__(settings, plan)
        self.gate_schedule.closed = False
        self._reused = 0.0  # delta that approximate gates had spent

    @property
    def gate(self) -> RoundGate | None:
        """The open one. It stays open from round to round while its candidate is promising and has episodes left."""
        gate = self.test and self.test.gate
        return gate if isinstance(gate, RoundGate) else None

    @property
    def resumable(self) -> Test | None:
        return self.test or self.unfinished

    def sized_gate(self, reference: Reference, size: GateSize) -> RoundGate:
        delta, bound = self.gate_schedule.next_delta(size.gates_left), find_bound(size.bound) if size.bound else None
        terms = self.terms(reference, delta, size.max_episodes, is_last=size.gates_left == 1)
        return self._round_gate(terms, bound or self.plan.bound, size.first_look)

    def foretell(self, reference: Reference, size: GateSize, typical: Sequence[Outcome]) -> tuple[bool, float]:
        """Whether a candidate whose episodes are like these could pass, and how many the betting bound would need."""
        gate = self.sized_gate(reference, size)
        needed = gate.episodes_needed(typical) if gate.bound == BETTING else math.inf
        gate.add(typical)
        return gate.is_promising, needed

    def open(self, policy_hash: str, reference: Reference, size: GateSize) -> None:
        if (gate := self.sized_gate(reference, size)).obstacle() and not self.can_be_lengthened(gate):
            self.forfeit(size)
        else:
            self.test, self.unfinished = Test(policy_hash, gate), None

    def can_be_lengthened(self, gate: Gate) -> bool:
        """A last gate that is too short is still worth starting then."""
        terms = gate.terms
        return terms.is_last and gate.bound == BETTING and terms.failure_return <= terms.bar < math.inf

    def forfeit(self, size: GateSize) -> None:
        """A candidate that was handed out has had its turn, or a failure could be undone by voiding its round."""
        self.gate_schedule.spend_delta(self.gate_schedule.next_delta(size.gates_left))
        self.gate_schedule.closed |= size.gates_left == 1
        self.unfinished = None

    def go_on(self, max_episodes: int) -> None:
        """With the open or the unfinished gate, which keeps one row and pays its delta once."""
        if (test := self.resumable) is None:
            return
        if self.test is None:
            self.decisions.pop()
            self.gate_schedule.refund(test.gate.terms.delta)
        gate = test.gate
        if self.test is None or max_episodes > gate.terms.max_episodes:
            gate = gate.lengthened(max_episodes - len(gate.outcomes))
        self.test, self.unfinished = Test(test.policy_hash, gate), None

    def sequel(self, reference: Reference, policy_hash: str) -> Test | None:
        """A new one takes half of the delta that is left or, as the last, all that no guaranteed gate has spent."""
        gate_schedule, resumable = self.gate_schedule, self.resumable
        if self.is_void:
            return None
        if resumable is not None:
            is_own = resumable.policy_hash == policy_hash and resumable.gate.bound == BETTING
            if is_own or resumable is self.test:
                return resumable if is_own else None
        is_last = gate_schedule.closed or gate_schedule.held + 1 >= self.settings.gate.most_gates
        delta = (
            self.plan.gates_delta - gate_schedule.delta_spent + self._reusable
            if is_last
            else gate_schedule.next_delta(2)
        )
        terms = self.terms(reference, delta, self.settings.gate.episodes, is_last=is_last)
        if delta < LEAST_DELTA or not terms.failure_return <= terms.bar < math.inf:
            return None
        return Test(policy_hash, RoundGate(self.settings.gate, BETTING, replace(terms, deployed_return=-math.inf)))

    def reopen(self, sequel: Test, episodes: int) -> None:
        """Starts a new sequel. One that has episodes takes `go_on`."""
        if sequel.gate.terms.is_last:
            self.gate_schedule.delta_spent -= self._reusable
            self._reused += self._reusable
        self.test, self.unfinished = Test(sequel.policy_hash, sequel.gate.lengthened(episodes)), None

    def break_off(self, steps: int) -> None:
        """End the open gate with no verdict. Its delta is spent all the same."""
        if self.test is not None:
            self.gate_schedule.spend_delta(self.test.gate.terms.delta)
            self.end_turn(steps, last=self.test.gate.terms.is_last)
        self.unfinished = None

    def close(self, steps: int) -> GateRow | None:
        """Any betting gate that ends while it is promising can be taken up again, until the next one opens."""
        test, decision = self.test, super().close(steps)
        if test is not None and decision is not None:
            is_unfinished = decision.verdict is Verdict.INCONCLUSIVE and test.gate.is_promising
            self.unfinished = test if is_unfinished and test.gate.bound == BETTING else None
        return decision

    def close_if_out_of_room(self, room: float, steps: int) -> None:
        if room < self.plan.episode_steps:
            self.close(steps)

    def plan_ahead(self, reference: Reference, typical: Sequence[Outcome], steps: int, episodes: int) -> None:
        """No steps are kept back for a last gate."""

    @property
    def _reusable(self) -> float:
        approximate = (row.delta or 0 for row in self.decisions if not row.guaranteed)
        return math.fsum(approximate) - self._reused

    def last_gate(self, reference: Reference) -> Gate:
        """The largest that any rounds could give it, since the next may be larger than usual."""
        gate, plan = self.settings.gate, self.plan
        most = gate.max_episodes or max(plan.gate_allowance // plan.episode_steps, gate.episodes)
        return self.sized_gate(reference, GateSize(most, most, gates_left=1))

    def _round_gate(self, terms: Terms, bound: Bound, first_look: int) -> RoundGate:
        """A fixed-sample bound would only spend delta on looks within a round."""
        gate = self.settings.gate
        return RoundGate(gate if bound == BETTING else gate.model_copy(update={"episodes": first_look}), bound, terms)
