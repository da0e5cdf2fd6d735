"""One frozen candidate's trial on the target (section 7.3 of the paper)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from twbr_rllib.bounds.binomial import BINOMIAL
from twbr_rllib.bounds.interval import Bound, Range, mirrored
from twbr_rllib.bounds.looks import RunningLower
from twbr_rllib.bounds.student import STUDENT
from twbr_rllib.control.messages import Outcome
from twbr_rllib.records.rows import GateRow, Verdict
from twbr_rllib.settings.gate import GateSettings

HARM_DELTA = 0.05  # a wrong rejection costs time and never safety, so it is not paid from delta


@dataclass(frozen=True)
class Terms:
    """Fixed before a gate's first episode."""

    bar: float  # the floor is below this, unless a prior's bound is wrong
    floor: float  # the best estimate of the floor
    delta: float
    max_episodes: int


class Requirement(RunningLower):
    """A mean that must be certified to reach a bar."""

    def __init__(self, bound: Bound, value_range: Range | None, terms: Terms, first_look: int) -> None:
        super().__init__(bound, terms.delta, value_range, first_look, terms.max_episodes)
        self.terms = terms
        self.best_case = _best_case(bound, terms.delta, value_range, first_look, terms.max_episodes)

    @property
    def upper(self) -> float:
        return (BINOMIAL if self._bound is BINOMIAL else STUDENT).upper(self.values, HARM_DELTA, self._range)

    @property
    def met(self) -> bool:
        return self.lower >= self.terms.bar

    @property
    def promising(self) -> bool:
        return self.mean >= self.terms.bar

    @property
    def refuted(self) -> bool:
        return self.mean < self.terms.floor and self.upper < self.terms.floor


class Gate:
    """Each requirement may spend the whole delta: a bad candidate passes only if the one it breaks is misjudged."""

    def __init__(self, settings: GateSettings, bound: Bound, terms: Terms) -> None:
        def limit(value: float) -> Terms:
            return Terms(value, value, terms.delta, terms.max_episodes)

        self.verdict: Verdict | None = None
        self._settings, self._bound, self.terms = settings, bound, terms
        self._returns = Requirement(bound, settings.return_range, terms, settings.episodes)
        # Every certificate bounds the failure rate, and an anytime bound may pass after its first wave.
        first_look = min(settings.wave, settings.episodes) if bound.anytime else settings.episodes
        self._survivals = Requirement(BINOMIAL, (0, 1), limit(1 - (settings.max_failure_rate or 1)), first_look)
        self._savings = None  # negated costs, so that more is better here too
        if settings.max_cost is not None:
            self._savings = Requirement(
                bound, mirrored(settings.cost_range), limit(-settings.max_cost), settings.episodes
            )

    @property
    def next_wave(self) -> int:
        return min(self._settings.wave, self._returns.next_look - len(self._returns.values))

    def add(self, outcomes: Sequence[Outcome]) -> None:
        looks = self._returns.looks
        self._returns.extend(outcome.episode_return for outcome in outcomes)
        self._survivals.extend(float(not outcome.failed) for outcome in outcomes)
        if self._savings is not None:
            self._savings.extend(-outcome.cost for outcome in outcomes if outcome.cost is not None)
        self.verdict = self._judge(at_a_look=self._returns.looks > looks)

    def _judge(self, *, at_a_look: bool) -> Verdict | None:
        """None asks for more episodes."""
        requirements = [each for each in (self._returns, self._survivals, self._savings) if each is not None]
        if any(each.refuted for each in requirements):
            return Verdict.HARMFUL
        if all(each.met for each in requirements):
            return Verdict.PASS
        if self._returns.exhausted or (at_a_look and not all(each.promising for each in requirements)):
            return Verdict.INCONCLUSIVE
        return None

    def row(self, steps: int, policy_hash: str, verdict: Verdict, *, guaranteed: bool) -> GateRow:
        returns = self._returns
        return GateRow(
            steps=steps,
            policy_hash=policy_hash,
            episodes=len(returns.values),
            mean=returns.mean,
            lower=returns.lower,
            upper=returns.upper,
            bar=self.terms.bar,
            verdict=verdict,
            bound=self._bound.name,
            guaranteed=guaranteed,
            floor=self.terms.floor,
            delta=self.terms.delta,
            worst_return=min(returns.values),
            failures=self._survivals.values.count(0.0),
            failure_rate_upper=1 - self._survivals.lower,
            cost_upper=None if self._savings is None else -self._savings.lower,
        )

    def obstacle(self) -> str | None:
        """Why even a perfect candidate could not pass, and what to change."""
        terms = self.terms
        if terms.bar == math.inf:
            return "the priors' episodes do not bound their return. Raise prior_choice.episodes"
        more = "Allow more episodes (gate.max_episodes, gate.share, budget), or raise"
        perfect = f"even {terms.max_episodes} perfect episodes would certify only"
        if (best := self._returns.best_case) < terms.bar:
            return f"{perfect} a return of {best:.4g}, and the bar is {terms.bar:.4g}. {more} gate.epsilon"
        if (best := self._survivals.best_case) < self._survivals.terms.bar:
            return f"{perfect} a failure rate of {1 - best:.3g}. {more} gate.max_failure_rate"
        if self._savings is not None and (best := self._savings.best_case) < self._savings.terms.bar:
            return f"{perfect} a cost of {-best:.4g}. {more} gate.max_cost"
        return None


@lru_cache(maxsize=256)
def _best_case(bound: Bound, delta: float, value_range: Range | None, first_look: int, last_look: int) -> float:
    """The highest lower bound that any values could earn. They differ a little, since the bootstrap depends on that."""
    low, high = value_range or (0.0, 1.0)
    best = RunningLower(bound, delta, value_range, first_look, last_look)
    best.extend(np.linspace(high, high - 1e-9 * (high - low), last_look).tolist())
    return math.inf if value_range is None and math.isfinite(best.lower) else best.lower
