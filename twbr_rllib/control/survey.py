"""Spending steps and delta on the priors: at the opening, as the run goes on, and again after a drift."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from twbr_rllib.bounds.looks import harmonic_share
from twbr_rllib.control.messages import Outcome, Request
from twbr_rllib.control.plan import Plan
from twbr_rllib.control.priors import PriorChoice
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.settings.run import RunSettings

_OPENING_SHARE = 0.5  # of the priors' steps; the rest is released as the run goes on, so that learning starts early


def priors_delta(settings: RunSettings, opening: int) -> float:
    """A watched run keeps delta back for the openings that its alarms may bring."""
    delta = settings.gate.delta * settings.prior_choice.delta_share
    return delta * harmonic_share(opening) if settings.watch.enabled else delta


class Survey:
    def __init__(self, settings: RunSettings, plan: Plan, prior_hashes: Mapping[str, str]) -> None:
        self.delta_spent = 0.0
        self.stale = False  # the target has drifted, and no room was left to evaluate the priors again
        self._settings, self._plan, self._hashes = settings, plan, dict(prior_hashes)
        self._openings = 0
        self._open(0)

    def request(self, steps: int, limit: int) -> Request | None:
        """More episodes of a prior, if they are wanted, affordable, and sure to end within `limit` steps."""
        if self.stale:
            return None
        for name, record in self.choice.records.items():
            if len(record.outcomes) < self._settings.prior_choice.episodes:
                return self._request(name)
        if (wanted := self.choice.most_wanted()) is None:
            return None
        request = self._request(wanted)
        room = min(limit - steps - 1, self._allowance(steps) - self._steps_spent)
        mean_length = fmean(outcome.length for outcome in self.choice.records[wanted].outcomes)
        if (request.episodes - 1) * mean_length + request.max_steps > room:
            return None
        return replace(request, episodes=min(request.episodes, int(room // request.max_steps)))

    def record(self, request: Request, outcomes: Sequence[Outcome]) -> None:
        """A deployed prior's collected episodes are as good as its own, and cost nothing more."""
        assert request.prior is not None
        self.choice.records[request.prior].add(outcomes)
        if request.purpose is Purpose.PRIOR:
            self._steps_spent += sum(outcome.length for outcome in outcomes)

    def conclude(self, incumbent: str | None) -> tuple[str, Mapping[str, float]]:
        """The prior to deploy, and the weights of the priors to anchor to."""
        self.opening = False
        prior = self.choice.choose(incumbent)
        return prior, {prior: 1.0} if self._settings.prior_choice.blend == "none" else self.choice.soft_weights()

    def certifies(self, prior: str) -> bool:
        return not (self.opening or self.stale) and self.choice.certifies(prior)

    def start_over(self, steps: int) -> None:
        self.stale = steps + self._plan.opening_steps >= self._settings.budget
        if not self.stale:
            self._open(steps)

    def _open(self, steps: int) -> None:
        settings = self._settings
        self._openings += 1
        delta = priors_delta(settings, self._openings)
        if settings.gate.baseline is None:
            self.delta_spent += delta
        self.choice = PriorChoice(settings, self._plan.bound, self._hashes, delta)
        self.opening = True  # nothing is deployed until it ends
        self._start, self._steps_spent = steps, 0

    def _allowance(self, steps: int) -> float:
        span = self._settings.budget - self._start
        return self._settings.prior_choice.share * min(span, _OPENING_SHARE * span + steps - self._start)

    def _request(self, name: str) -> Request:
        episodes = self.choice.records[name].episodes_to_next_look
        return Request(Purpose.PRIOR, self._hashes[name], episodes, self._plan.episode_steps, name)
