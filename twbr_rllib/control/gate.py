"""One frozen candidate's test on the target (section 7.3 of the paper)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from twbr_rllib.bounds.betting import BETTING, values_needed
from twbr_rllib.bounds.binomial import BINOMIAL
from twbr_rllib.bounds.interval import Bound, Range, RunningLower
from twbr_rllib.bounds.student import STUDENT, standard_error
from twbr_rllib.control.episodes import Outcome, highest_cost
from twbr_rllib.records.rows import GateRow, Reason, Verdict
from twbr_rllib.settings.gate import GateSettings

HARM_DELTA = 0.05  # a wrong rejection costs time and never safety, so it is not paid from delta
_PATIENCE = 1.5  # a gate before the last gives up once it needs this many times the episodes that it has left


@dataclass(frozen=True)
class Terms:
    """Fixed before a gate's first episode."""

    bar: float  # the floor, leaned upward for the error in measuring the priors
    floor: float
    delta: float
    max_episodes: int
    failure_return: float
    prior_failure_rate: float = 0.0
    deployed_return: float = -math.inf  # as measured
    deployed_error: float = 0.0  # its standard error
    is_last: bool = True


class Requirement(RunningLower):
    """A mean that must be certified to reach a bar."""

    def __init__(self, bound: Bound, value_range: Range, terms: Terms, first_look: int) -> None:
        super().__init__(bound, terms.delta, value_range, first_look, terms.max_episodes)
        self.terms = terms
        self._lowest, self._first_look = value_range[0], first_look

    @property
    def best_case(self) -> float:
        return _best_case(self._bound, self._delta, self._range, self._first_look, self.terms.max_episodes)

    @property
    def upper(self) -> float:
        return STUDENT.upper(self.values, HARM_DELTA)

    @property
    def met(self) -> bool:
        return self.lower >= self.terms.bar

    @property
    def promising(self) -> bool:
        """A bound that pays for each look gives up sooner than one that may look for ever."""
        return self.mean + self._bound.anytime * standard_error(self.values) >= self.terms.bar

    @property
    def refuted(self) -> bool:
        return self.mean < self.terms.floor and self.upper < self.terms.floor

    def needs(self, typical: Sequence[float]) -> float:
        """Further values like these, by the betting bound."""
        so_far, typical_values = (np.asarray(each, np.float64) - self._lowest for each in (self.values, typical))
        return 0 if self.met else values_needed(so_far, typical_values, self.terms.bar - self._lowest, self._delta)


class Survival(Requirement):
    """The chance of not failing. Its bound is guaranteed, whichever bound the returns have."""

    def __init__(self, terms: Terms, first_look: int) -> None:
        super().__init__(BETTING, (0, 1), terms, first_look)

    @property
    def upper(self) -> float:
        return BINOMIAL.upper(self.values, HARM_DELTA, (0, 1))


class Gate:
    """Each requirement may spend the whole delta: a bad candidate passes only if the one it breaks is misjudged."""

    def __init__(self, settings: GateSettings, bound: Bound, terms: Terms) -> None:
        def limit(value: float) -> Terms:
            return replace(terms, bar=value, floor=value)

        self.outcomes: list[Outcome] = []  # as they are counted
        self.verdict: Verdict | None = None
        self.reason: Reason | None = Reason.RETURN
        self.settings, self.bound, self.terms = settings, bound, terms
        returns = (terms.failure_return, settings.return_range[1] if settings.return_range else math.inf)
        self._requirements: dict[Reason, Requirement] = {
            Reason.RETURN: Requirement(bound, returns, terms, settings.episodes),
            Reason.FAILURES: Survival(limit(1 - (settings.max_failure_rate or 1)), settings.episodes),
        }
        if settings.max_cost is not None and (highest := highest_cost(settings)) is not None:
            savings = (-highest, -settings.cost_range[0] if settings.cost_range else math.inf)
            self._requirements[Reason.COST] = Requirement(bound, savings, limit(-settings.max_cost), settings.episodes)

    @property
    def next_wave(self) -> int:
        return min(self.settings.wave, self.returns.next_look - len(self.outcomes))

    @property
    def is_promising(self) -> bool:
        """More episodes may well pass it."""
        return self._doubt is None

    def add(self, outcomes: Sequence[Outcome]) -> None:
        looks = self.returns.looks
        self.outcomes.extend(outcomes)
        for subject, requirement in self._requirements.items():
            requirement.extend(_values(subject, outcomes))
        self.verdict, self.reason = self.judge(at_a_look=self.returns.looks > looks)

    def episodes_needed(self, typical: Sequence[Outcome]) -> float:
        """Further episodes like these, for a gate with the betting bound to pass about half the time."""
        return max(self.settings.episodes - len(self.outcomes), self.episodes_for_the_bounds(typical))

    def episodes_for_the_bounds(self, typical: Sequence[Outcome]) -> float:
        """The same, but without waiting for the first look."""
        return max(each.needs(_values(subject, typical)) for subject, each in self._requirements.items())

    def lengthened(self, episodes: int) -> "Gate":
        """The same test with room for that many more. Only an anytime bound stays valid."""
        terms = replace(self.terms, max_episodes=len(self.outcomes) + episodes)
        longer = type(self)(self.settings, self.bound, terms)
        if self.outcomes:
            longer.add(self.outcomes)
        return longer

    def row(self, steps: int, policy_hash: str, verdict: Verdict, *, guaranteed: bool) -> GateRow:
        returns, savings = self.returns, self._requirements.get(Reason.COST)
        return GateRow(
            steps=steps,
            policy_hash=policy_hash,
            episodes=len(self.outcomes),
            mean=returns.mean,
            lower=returns.lower,
            upper=returns.upper,
            bar=self.terms.bar,
            verdict=verdict,
            bound=self.bound.name,
            guaranteed=guaranteed,
            floor=self.terms.floor,
            delta=self.terms.delta,
            worst_return=min(one.episode_return if one.raw_return is None else one.raw_return for one in self.outcomes),
            failures=self._failures,
            failure_rate_upper=1 - self._requirements[Reason.FAILURES].lower,
            cost_upper=None if savings is None else -savings.lower,
            failure_return=self.terms.failure_return,
            reason=self.reason,
        )

    def obstacle(self) -> str | None:
        """Why even a perfect candidate could not pass, and what to change."""
        terms, survival, savings = self.terms, self._requirements[Reason.FAILURES], self._requirements.get(Reason.COST)
        if terms.bar == math.inf:
            return "the priors' episodes do not bound their return. Raise prior_choice.episodes"
        if terms.bar < terms.failure_return:
            return (
                f"the bar, {terms.bar:.4g}, is below the failure return, {terms.failure_return:.4g}, so a pass would "
                "say nothing. Lower gate.failure_return or gate.epsilon"
            )
        more = "Allow more episodes (gate.max_episodes, gate.share, budget), or raise"
        perfect = f"even {terms.max_episodes} perfect episodes would certify only"
        if (best := self.returns.best_case) < terms.bar:
            return f"{perfect} a return of {best:.4g}, and the bar is {terms.bar:.4g}. {more} gate.epsilon"
        if (best := survival.best_case) < survival.terms.bar:
            return f"{perfect} a failure rate of {1 - best:.3g}. {more} gate.max_failure_rate"
        if savings is not None and (best := savings.best_case) < savings.terms.bar:
            return f"{perfect} a cost of {-best:.4g}. {more} gate.max_cost"
        return None

    @property
    def returns(self) -> Requirement:
        return self._requirements[Reason.RETURN]

    @property
    def _failures(self) -> int:
        return sum(outcome.failed for outcome in self.outcomes)

    @property
    def _fails_more_than_the_prior(self) -> bool:
        """A declared limit replaces this comparison."""
        rate = self._failures / len(self.outcomes)
        return self.settings.max_failure_rate is None and rate > self.terms.prior_failure_rate

    @property
    def _doubt(self) -> Reason | None:
        if self._fails_more_than_the_prior:
            return Reason.FAILURES
        if short := [subject for subject, each in self._requirements.items() if not each.promising]:
            return short[0]
        error = math.hypot(standard_error(self.returns.values), self.terms.deployed_error)
        return Reason.WORSE if self.returns.mean + error < self.terms.deployed_return else None

    def judge(self, *, at_a_look: bool) -> tuple[Verdict | None, Reason | None]:
        """No verdict asks for more episodes."""
        if self._fails_more_than_the_prior and self.terms.prior_failure_rate == 0:
            return Verdict.HARMFUL, Reason.FAILURES
        if refuted := [subject for subject, each in self._requirements.items() if each.refuted]:
            return Verdict.HARMFUL, refuted[0]
        doubt, unmet = self._doubt, [subject for subject, each in self._requirements.items() if not each.met]
        if self.returns.lower <= self.terms.failure_return and self.bound.guaranteed:
            unmet.append(Reason.RETURN)  # that much is true of any policy
        # Its own spread keeps a candidate in the test, but never lets it replace a policy with a better mean.
        if self.returns.mean + self.terms.deployed_error < self.terms.deployed_return:
            unmet.append(Reason.WORSE)
        reason = doubt or next(iter(unmet), None)
        if reason is None and self.returns.looks:
            return Verdict.PASS, None
        gives_up = self.returns.exhausted or (at_a_look and (doubt is not None or self._is_out_of_reach))
        return Verdict.INCONCLUSIVE if gives_up else None, reason or Reason.RETURN

    @property
    def _is_out_of_reach(self) -> bool:
        """The last gate plays on, since `twbr certify` can finish it."""
        if self.bound != BETTING or self.terms.is_last:
            return False
        return self.episodes_needed(self.outcomes) > _PATIENCE * (self.terms.max_episodes - len(self.outcomes))


def _values(subject: Reason, outcomes: Sequence[Outcome]) -> list[float]:
    """Costs are negated, so that more is better for each requirement."""
    if subject is Reason.COST:
        return [-outcome.cost for outcome in outcomes if outcome.cost is not None]
    return [float(not each.failed) if subject is Reason.FAILURES else each.episode_return for each in outcomes]


@lru_cache(maxsize=256)
def _best_case(bound: Bound, delta: float, value_range: Range, first_look: int, last_look: int) -> float:
    """The highest lower bound that any values could earn. They differ a little, since the bootstrap depends on that."""
    is_open = value_range[1] == math.inf
    low, high = (0.0, 1.0) if is_open else value_range
    best = RunningLower(bound, delta, (low, high), first_look, last_look)
    best.extend(np.linspace(high, high - 1e-9 * (high - low), last_look).tolist())
    return math.inf if is_open and math.isfinite(best.lower) else best.lower
