"""Spending steps and delta on the priors: at the opening, as the run goes on, and again after a drift."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from twbr_rllib.bounds.interval import harmonic_share
from twbr_rllib.control.messages import Outcome, Request
from twbr_rllib.control.plan import BudgetPlan
from twbr_rllib.control.priors import PriorChoice
from twbr_rllib.control.valuation import Valuation
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.settings.run import RunSettings

_OPENING_SHARE = 0.5  # of the priors' steps; the rest is released as the run goes on, so that learning starts early


def priors_delta(settings: RunSettings, opening: int) -> float:
    """A watched run keeps delta back for the openings that its alarms may bring."""
    delta = settings.gate.delta * settings.prior_choice.delta_share
    return delta * harmonic_share(opening) if settings.watch.enabled else delta


class PriorEvaluation:
    valuation: Valuation | None  # it waits for every prior's first episodes
    steps_spent: int
    _first: dict[str, list[Outcome]]

    def __init__(self, settings: RunSettings, plan: BudgetPlan, prior_hashes: Mapping[str, str]) -> None:
        self.delta_spent = 0.0
        self.stale = False  # the target has drifted, and no room was left to evaluate the priors again
        self._settings, self._plan, self._hashes = settings, plan, dict(prior_hashes)
        self._openings = 0
        self._open(0)

    def lacking(self) -> dict[str, int]:
        """The first episodes that each prior has yet to play."""
        counts = {name: self._first_look - len(outcomes) for name, outcomes in self._first.items()}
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
            self._add(request.prior, [self.valuation.counted(outcome) for outcome in outcomes])
            return
        self._first[request.prior].extend(outcomes)
        if not self.lacking():
            self.valuation = Valuation.derive(self._settings.gate, self._plan.episode_steps, self._first.values())
            self._first = {name: list(map(self.valuation.counted, each)) for name, each in self._first.items()}
            for name, counted in self._first.items():
                self._add(name, counted)

    def take_first_episodes(self) -> list[Outcome]:
        """Once, after they have set the valuation."""
        first, self._first = self._first, {}
        return [outcome for outcomes in first.values() for outcome in outcomes]

    def conclude(self, incumbent: str | None) -> tuple[str, Mapping[str, float]]:
        """The prior to deploy, and the weights of the priors to anchor to."""
        self.opening = False
        prior = self.choice.choose(incumbent)
        return prior, {prior: 1.0} if self._settings.prior_choice.blend == "none" else self.choice.soft_weights()

    def certifies(self, prior: str) -> bool:
        """An only prior sets the floor itself. Among several, that takes bounds which are more than a guide."""
        is_bounded = len(self._hashes) == 1 or not self._plan.is_bar_measured
        return is_bounded and not (self.opening or self.stale) and self.choice.certifies(prior)

    def start_over(self, steps: int) -> None:
        self.stale = steps + self._plan.opening_steps >= self._settings.budget
        if not self.stale:
            self._open(steps)

    @property
    def _trained(self) -> list[str]:
        return [name for name, prior in self._settings.priors.items() if prior.is_trained and name in self._hashes]

    def _add(self, name: str, outcomes: Sequence[Outcome]) -> None:
        self.choice.records[name].add(outcomes)

    def _open(self, steps: int) -> None:
        settings = self._settings
        self._openings += 1
        delta = priors_delta(settings, self._openings)
        if settings.gate.baseline is None and not self._plan.is_bar_measured:
            self.delta_spent += delta
        self.choice = PriorChoice(settings, self._plan.bound, self._hashes, delta, self._trained)
        self.opening = True  # nothing is deployed until it ends
        self.valuation = None
        self._first = {name: [] for name in self._hashes}
        self._first_look = settings.prior_choice.episodes
        self._start, self.steps_spent = steps, 0

    def _allowance(self, steps: int) -> float:
        span = self._settings.budget - self._start
        return self._settings.prior_choice.share * min(span, _OPENING_SHARE * span + steps - self._start)

    def _request(self, name: str, episodes: int) -> Request:
        return Request(Purpose.PRIOR, self._hashes[name], episodes, self._plan.episode_steps, name)
