"""Evaluating the priors on the target: which is best, and what that makes the floor and the bar.

Sections 4, 7.5 and 10 of the paper.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np
from scipy.special import softmax

from twbr_rllib.bounds.binomial import clopper_pearson
from twbr_rllib.bounds.interval import Bound, RunningLower, harmonic_share, mirrored
from twbr_rllib.bounds.student import STUDENT, standard_error
from twbr_rllib.control.budget import BudgetPlan
from twbr_rllib.control.episodes import Outcome, Request, Valuation
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.settings.control import ControlSettings
from twbr_rllib.settings.gate import lowered
from twbr_rllib.settings.run import RunSettings

UPPER_SHARE = 0.75  # of the priors' delta; every gate depends on the upper bounds, through the bar
# A measured bar leans upward by Student's t at this level. At delta, it would lean so far that little could pass.
_LEAN_DELTA = 0.1
_GUIDING_DELTA = 0.2  # of bounds that certify nothing; a stricter level would replay a clearly bad prior
_ROUTINE_FAILURE_RATE, _ROUTINE_DELTA = 0.25, 0.05
_OPENING_SHARE = 0.5  # of the priors' steps; the rest is released as the run goes on, so that learning starts early


class PriorRecord:
    """One prior's episodes, with bounds that hold at every look. An abort counts at its worst in the lower bound, and
    at its best in the upper one."""

    def __init__(self, settings: ControlSettings, bound: Bound, lower_delta: float, upper_delta: float) -> None:
        value_range, first = settings.gate.return_range, settings.prior_choice.episodes
        self._returns = RunningLower(bound, lower_delta, value_range, first)
        self._negated = RunningLower(bound, upper_delta, mirrored(value_range), first)
        self.outcomes: list[Outcome] = []
        self.mean, self.lower, self.upper = math.nan, -math.inf, math.inf
        self.leaned_mean = math.inf

    @property
    def episodes_to_next_look(self) -> int:
        return self._returns.next_look - len(self.outcomes)

    @property
    def standard_error(self) -> float:
        return standard_error(self._returns.values)

    @property
    def failure_rate(self) -> float:
        """It excuses a candidate's trips, so an abort or a poor return is left out."""
        return sum(one.is_reported_failure for one in self.outcomes) / len(self.outcomes)

    @property
    def fails_routinely(self) -> bool:
        """This lifts the limit on failures, so a sound controller's run of bad luck must not show it."""
        failures = sum(one.is_reported_failure for one in self.outcomes)
        return clopper_pearson(failures, len(self.outcomes), _ROUTINE_DELTA).lower >= _ROUTINE_FAILURE_RATE

    def add(self, outcomes: Sequence[Outcome]) -> None:
        self.outcomes.extend(outcomes)
        self._returns.extend(outcome.episode_return for outcome in outcomes)
        self._negated.extend(
            -max(one.episode_return, -math.inf if one.best_return is None else one.best_return) for one in outcomes
        )
        self.leaned_mean = -STUDENT.lower(self._negated.values, _LEAN_DELTA)
        self.mean, self.lower, self.upper = self._returns.mean, self._returns.lower, -self._negated.lower


class PriorChoice:
    """Successive elimination with an indifference margin. With two priors it is a sequential two-sided test.

    Every conclusion here rests on the truly best prior's upper bound and on the other priors' lower bounds. So only
    those share delta, although we cannot know which they are.
    """

    def __init__(
        self,
        settings: ControlSettings,
        bound: Bound,
        names: Collection[str],
        delta: float,
        trained: Collection[str] = (),
    ) -> None:
        # With no highest return, nothing can bound a prior from above. The bounds then only guide the choice.
        self._is_measured = bound.guaranteed and settings.gate.return_range is None
        bound, delta = (STUDENT, _GUIDING_DELTA) if self._is_measured else (bound, delta)
        lower_delta = delta * (1 - UPPER_SHARE) / max(1, len(names) - 1)
        self.records = {name: PriorRecord(settings, bound, lower_delta, delta * UPPER_SHARE) for name in names}
        self._settings, self._trained = settings, tuple(trained)

    @property
    def yardstick(self) -> PriorRecord:
        """The prior whose failures a candidate's are compared with: the best of the user's own, if they gave any."""
        own = [record for name, record in self.records.items() if name not in self._trained]
        return max(own, key=lambda record: record.mean) if own else self.records[self.leader]

    @property
    def leader(self) -> str:
        """The contender with the best mean. A tie goes to the better lower bound, which is the steadier prior."""
        return max(self.contenders(), key=lambda name: (self.records[name].mean, self.records[name].lower))

    @property
    def bar(self) -> float:
        return self._less_epsilon(max(map(self._top, self._eligible)))

    @property
    def floor(self) -> float:
        return self._less_epsilon(self.records[self.leader].mean)

    @property
    def margin(self) -> float:
        best, slack = self.records[self.leader].mean, self._settings.prior_choice.margin
        return best - lowered(best, self._settings.gate.epsilon if slack is None else slack)

    def contenders(self) -> list[str]:
        """The priors that may still be the best. One always is, even if its own bounds have crossed."""
        highest_lower = max(record.lower for record in self._eligible.values())
        return [name for name, record in self._eligible.items() if max(record.upper, record.lower) >= highest_lower]

    def is_settled_on(self, name: str) -> bool:
        """No other prior can be better by the margin."""
        return self.records[name].lower > self._best_rival(name) - self.margin or len(self.records) == 1

    def certifies(self, name: str) -> bool:
        """Its bounds leave no other prior better by epsilon, so that it is above the floor."""
        gate = self._settings.gate
        paid_for = gate.baseline is None and gate.max_cost is None and gate.max_failure_rate is None
        return paid_for and self.records[name].lower >= lowered(self._best_rival(name), gate.epsilon)

    def choose(self, incumbent: str | None) -> str:
        """An incumbent gives way only to a clear lead, and never gives up a certificate for none."""
        leader = self._settings.prior_choice.fixed or self.leader
        if incumbent is None or incumbent not in self._eligible:
            return leader
        if self.certifies(incumbent) and not self.certifies(leader):
            return incumbent
        if leader == incumbent or self.is_settled_on(leader):
            return leader
        lead = self.records[leader].mean - self.records[incumbent].mean
        noise = math.hypot(self.records[leader].standard_error, self.records[incumbent].standard_error)
        return leader if lead > self.margin / 2 + noise else incumbent

    def most_wanted(self, candidate_return: float | None = None) -> str | None:
        """The prior whose next episodes would help most: to settle the choice, and after that to lower the bar.

        With a measured bar, the choice stops mattering once the candidate is ahead of every prior. The bar is lowered
        only for a candidate above the floor, and only if it takes much of that lead.
        """
        highest, gate = max(self._eligible, key=self._top), self._settings.gate
        is_overtaken = self._is_measured and candidate_return is not None and candidate_return > self._top(highest)
        if not (is_overtaken or self.is_settled_on(self.leader)):
            return min(self.contenders(), key=lambda name: len(self.records[name].outcomes))
        slack = self._top(highest) - self.records[self.leader].mean
        lead = 0.0 if candidate_return is None else candidate_return - self.floor
        is_worth_it = slack > self.margin and (not self._is_measured or 0 < lead < 3 * slack)
        return highest if is_worth_it and gate.enabled and gate.baseline is None else None

    def soft_weights(self) -> dict[str, float]:
        """The logistic score of the lower bounds; for more than two priors, their softmax."""
        lowers = np.array([record.lower for record in self.records.values()])
        if not np.isfinite(lowers).all() or self.margin == 0:
            return {self.leader: 1.0}
        weights = softmax(self._settings.prior_choice.sharpness * lowers / self.margin)
        return dict(zip(self.records, weights.tolist(), strict=True))

    @property
    def _eligible(self) -> dict[str, PriorRecord]:
        """A prior that we trained is out once it fails more often than the user's own."""
        if len(self._trained) in (0, len(self.records)):
            return self.records
        most = self.yardstick.failure_rate
        return {
            name: each for name, each in self.records.items() if name not in self._trained or each.failure_rate <= most
        }

    def _top(self, name: str) -> float:
        return self.records[name].leaned_mean if self._is_measured else self.records[name].upper

    def _best_rival(self, name: str) -> float:
        return max((record.upper for other, record in self._eligible.items() if other != name), default=-math.inf)

    def _less_epsilon(self, estimate: float) -> float:
        gate = self._settings.gate
        return lowered(estimate if gate.baseline is None else gate.baseline, gate.epsilon)


def priors_delta(settings: RunSettings, opening: int) -> float:
    """A watched run keeps delta back for the openings that its alarms may bring."""
    delta = settings.gate.delta * settings.prior_choice.delta_share
    return delta * harmonic_share(opening) if settings.watch.enabled else delta


class PriorEvaluation:
    """Spends steps and delta on the priors: at the opening, as the run goes on, and again after a drift."""

    choice: PriorChoice
    opening: bool
    first_look: int
    valuation: Valuation | None  # it waits for every prior's first episodes
    steps_spent: int
    first: dict[str, list[Outcome]]  # each prior's first episodes, until the account has taken them

    def __init__(self, settings: RunSettings, plan: BudgetPlan, prior_hashes: Mapping[str, str]) -> None:
        self.delta_spent = 0.0
        self.stale = False  # the target has drifted, and no room was left to evaluate the priors again
        self.settings, self.plan, self.hashes = settings, plan, dict(prior_hashes)
        self.openings = 0
        self.open(0)

    def lacking(self) -> dict[str, int]:
        """The first episodes that each prior has yet to play."""
        counts = {name: self.first_look - len(outcomes) for name, outcomes in self.first.items()}
        return {name: count for name, count in counts.items() if count > 0 and self.valuation is None}

    def request(self, steps: int, limit: int, candidate_return: float | None) -> Request | None:
        """More episodes of a prior, if they are wanted, affordable, and sure to end within `limit` steps."""
        if self.stale:
            return None
        for name, count in self.lacking().items():
            return self._request(name, count)
        if (wanted := self.choice.most_wanted(candidate_return)) is None:
            return None
        request = self._request(wanted, self.choice.records[wanted].episodes_to_next_look)
        room = min(limit - steps - 1, self._allowance(steps) - self.steps_spent)
        mean_length = fmean(outcome.length for outcome in self.choice.records[wanted].outcomes)
        if (request.episodes - 1) * mean_length + request.max_steps > room:
            return None
        return replace(request, episodes=min(request.episodes, int(room // request.max_steps)))

    def record(self, request: Request, outcomes: Sequence[Outcome]) -> None:
        """A deployed prior's collected episodes are as good as its own, and cost nothing more."""
        assert request.prior is not None
        if request.purpose is Purpose.PRIOR:
            self.steps_spent += sum(outcome.length for outcome in outcomes)
        if self.valuation is not None:
            self.add(request.prior, [self.valuation.counted(outcome) for outcome in outcomes])
            return
        self.first[request.prior].extend(outcomes)
        if not self.lacking():
            self.valuation = Valuation.derive(self.settings.gate, self.plan.episode_steps, self.first.values())
            self.first = {name: list(map(self.valuation.counted, each)) for name, each in self.first.items()}
            for name, counted in self.first.items():
                self.add(name, counted)

    def take_first_episodes(self) -> list[Outcome]:
        """Once, after they have set the valuation."""
        first, self.first = self.first, {}
        return [outcome for outcomes in first.values() for outcome in outcomes]

    def conclude(self, incumbent: str | None) -> tuple[str, Mapping[str, float]]:
        """The prior to deploy, and the weights of the priors to anchor to."""
        self.opening = False
        prior = self.choice.choose(incumbent)
        return prior, {prior: 1.0} if self.settings.prior_choice.blend == "none" else self.choice.soft_weights()

    def certifies(self, prior: str) -> bool:
        """An only prior sets the floor itself. Among several, that takes bounds which are more than a guide."""
        is_bounded = len(self.hashes) == 1 or not self.plan.is_bar_measured
        return is_bounded and not (self.opening or self.stale) and self.choice.certifies(prior)

    def start_over(self, steps: int) -> None:
        self.stale = steps + self.plan.opening_steps >= self.settings.budget
        if not self.stale:
            self.open(steps)

    def add(self, name: str, outcomes: Sequence[Outcome]) -> None:
        self.choice.records[name].add(outcomes)

    def open(self, steps: int) -> None:
        """Starts measuring the priors afresh."""
        self.pay_for_a_sample()
        self.opening, self.valuation = True, None  # nothing is deployed until the opening ends
        self.first, self.first_look = {name: [] for name in self.hashes}, self.settings.prior_choice.episodes
        self.choice = self.blank_choice()
        self._start, self.steps_spent = steps, 0

    @property
    def delta(self) -> float:
        """Of the present sample."""
        return priors_delta(self.settings, self.openings)

    def pay_for_a_sample(self) -> None:
        self.openings += 1
        if self.settings.gate.baseline is None and not self.plan.is_bar_measured:
            self.delta_spent += self.delta

    def blank_choice(self) -> PriorChoice:
        first_look = self.settings.prior_choice.model_copy(update={"episodes": self.first_look})
        settings = self.settings.model_copy(update={"prior_choice": first_look})
        trained = [name for name, prior in settings.priors.items() if prior.is_trained and name in self.hashes]
        return PriorChoice(settings, self.plan.bound, self.hashes, self.delta, trained)

    def _allowance(self, steps: int) -> float:
        span = self.settings.budget - self._start
        return self.settings.prior_choice.share * min(span, _OPENING_SHARE * span + steps - self._start)

    def _request(self, name: str, episodes: int) -> Request:
        return Request(Purpose.PRIOR, self.hashes[name], episodes, self.plan.episode_steps, name)
