"""The state machine that makes every decision of a run. It is picklable, and plays and learns nothing itself."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from twbr_rllib.control.assumptions import broken_limit, require_costs
from twbr_rllib.control.certifier import Certifier
from twbr_rllib.control.messages import Lesson, Outcome, Request
from twbr_rllib.control.overlap import overlap_notices
from twbr_rllib.control.plan import make_plan
from twbr_rllib.control.schedule import Schedule
from twbr_rllib.control.survey import Survey
from twbr_rllib.control.watch import Watch
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.learning import Overlap
from twbr_rllib.records.rows import GateRow, Verdict
from twbr_rllib.settings.run import RunSettings


@dataclass(frozen=True)
class Deployment:
    policy_hash: str
    prior: str | None = None  # its name, if it is a prior


class Controller:
    """An iteration calls `begin_iteration`; plays and `record`s each `collect_request`, then each `prior_request`;
    does each lesson; and if `wants_candidate`, `submit`s one and plays each `gate_request`."""

    def __init__(self, settings: RunSettings, max_episode_steps: int, prior_hashes: Mapping[str, str]) -> None:
        first = settings.prior_choice.fixed or next(iter(prior_hashes))
        self.plan = make_plan(settings, max_episode_steps, prior_hashes)
        self.notices: dict[str, str] = {}  # by subject, so that each is said once
        self.survey = Survey(settings, self.plan, prior_hashes)
        self.certifier = Certifier(settings, self.plan, self.notices)
        self.schedule = Schedule(settings, first)
        self.deployed = Deployment(prior_hashes[first], first)
        self.steps = self.drift_alarms = self.last_alarm = 0
        self._settings, self._prior_hashes = settings, dict(prior_hashes)
        self._episodes = self._collect_until = 0
        self._restart: str | None = None
        watching = settings.watch.enabled and settings.gate.enabled
        self._watch = Watch(settings.watch.false_alarm_rate, settings.seed) if watching else None

    @property
    def done(self) -> bool:
        return self.steps >= self._settings.budget

    @property
    def certified(self) -> bool | None:
        """Whether the deployed policy is certified to be above the floor. None in a run without a gate."""
        if not self._settings.gate.enabled:
            return None
        return self.deployed.prior is None or self.survey.certifies(self.deployed.prior)

    def begin_iteration(self) -> None:
        self._collect_until = self.steps + self.plan.collect_steps

    def collect_request(self) -> Request | None:
        calendar, full_length = self.certifier.calendar, self.plan.episode_steps
        if self.survey.opening or self.done or self.steps >= self._collect_until or calendar.is_last(self.steps):
            return None
        room = calendar.limit - self.steps
        episodes = max(1, min(self._settings.collect.episodes, room // full_length))
        return Request(
            Purpose.COLLECT, self.deployed.policy_hash, episodes, min(full_length, room), self.deployed.prior
        )

    def prior_request(self) -> Request | None:
        return self.survey.request(self.steps, self.certifier.calendar.limit)

    def take_lesson(self) -> Lesson | None:
        """Updates after the last gate could never be deployed, so those that its steps will earn are done before it."""
        last_chance = self.certifier.calendar.is_last(self.steps) and not self.survey.opening
        return self.schedule.take_lesson(self._settings.budget if last_chance else self.steps)

    def see_overlap(self, overlap: Overlap) -> None:
        self.schedule.see_overlap(overlap)
        for subject, notice in overlap_notices(overlap, self._settings.replay, self.steps):
            self.notices.setdefault(subject, notice)

    def take_restart(self) -> str | None:
        """The policy that the candidate must restart from before it learns again, if any."""
        restart, self._restart = self._restart, None
        return restart

    @property
    def wants_candidate(self) -> bool:
        calendar = self.certifier.calendar
        warm = self.schedule.updates > self._settings.learner.critic_warmup
        if self.survey.opening or not self._settings.gate.enabled:
            return warm and not self.survey.opening
        frequency = self.schedule.multipliers.gate_frequency
        return calendar.is_last(self.steps) or (warm and calendar.is_due(self.steps, self._mean_length, frequency))

    @property
    def is_last_candidate(self) -> bool:
        """No candidate is wanted after the one that is wanted now."""
        return self.certifier.calendar.is_last(self.steps) if self._settings.gate.enabled else self.done

    def submit(self, candidate_hash: str, predicted_gains: Sequence[float] = ()) -> None:
        """Offer a frozen candidate. Only the `critics` screen reads its predicted gains over the deployed policy."""
        if not self._settings.gate.enabled:
            self.deployed = Deployment(candidate_hash)
        elif candidate_hash == self.deployed.policy_hash:
            self.certifier.skip(self.steps)
        else:
            self.certifier.consider(candidate_hash, predicted_gains, self.survey.choice, self.steps, self._mean_length)

    def gate_request(self) -> Request | None:
        return self.certifier.request()

    def record(self, request: Request, outcomes: Sequence[Outcome]) -> None:
        """The episodes that a request asked for, or the first few of them."""
        require_costs(self._settings.gate, outcomes)
        self.steps += sum(outcome.length for outcome in outcomes)
        self._episodes += len(outcomes)
        whole = request.max_steps == self.plan.episode_steps
        if whole:
            self.certifier.check_ranges(outcomes)
        if request.purpose is Purpose.GATE:
            if decision := self.certifier.record(outcomes, self.survey.choice, self.steps):
                self._follow(decision)
        elif whole:
            if self._drifted(request, outcomes):
                self._start_over()
            elif request.prior is not None:
                self.survey.record(request, outcomes)
                self._review_priors()

    @property
    def _mean_length(self) -> float:
        return self.steps / self._episodes

    def _follow(self, decision: GateRow) -> None:
        if decision.verdict is Verdict.PASS:
            self.deployed = Deployment(decision.policy_hash)
        elif decision.verdict is Verdict.HARMFUL:
            if self._settings.gate.rollback == "prior":
                self._deploy_prior()
            self._restart = self.deployed.policy_hash
            self.schedule.set_back()

    def _review_priors(self) -> None:
        opening, incumbent = self.survey.opening, self.schedule.prior
        if self.survey.stale or (opening and self.prior_request() is not None):
            return
        self.schedule.prior, self.schedule.anchor = self.survey.conclude(None if opening else incumbent)
        if self.deployed.prior is not None:
            self._deploy_prior()
        if opening:
            self._finish_opening()
        elif self.schedule.prior != incumbent:
            self.schedule.raise_kl_weight()

    def _finish_opening(self) -> None:
        prior, gate = self.schedule.prior, self._settings.gate
        if self.drift_alarms == 0:
            self._restart = self.deployed.policy_hash
        # After a drift the candidate may well be good still, so it need not wait.
        self.certifier.calendar.wait_from(None if self.drift_alarms else self.steps)
        if gate.enabled:
            self.certifier.warn_if_hopeless(self.survey.choice)
            if notice := broken_limit(gate, prior, self.survey.choice.records[prior].outcomes):
                self.notices.setdefault("limit", notice)

    def _drifted(self, request: Request, outcomes: Sequence[Outcome]) -> bool:
        """Tested once an iteration. A gate's returns never get here, since passing has selected them."""
        if self._watch is None or self.survey.stale:
            return False
        self._watch.add(request.policy_hash, [outcome.episode_return for outcome in outcomes])
        due = request.purpose is Purpose.COLLECT and self.steps >= self._collect_until
        return due and self._watch.sees_a_change(request.policy_hash)

    def _start_over(self) -> None:
        """The old episodes describe another system, so every certificate lapses."""
        self.drift_alarms += 1
        self.last_alarm = self.steps
        self.survey.start_over(self.steps)
        self.certifier.ratchet = -math.inf
        self.certifier.calendar.closed |= self.survey.stale
        self.schedule.set_back()
        self._deploy_prior()
        if self._watch is not None:
            self._watch.forget()
        sequel = "The priors are evaluated again, and candidates must pass again."
        if self.survey.stale:
            sequel = "Too little budget is left to certify again, so the prior is deployed without a certificate."
        self.notices[f"drift {self.drift_alarms}"] = (
            f"The target seems to have changed by step {self.steps:,}, so earlier certificates have lapsed. {sequel}"
        )

    def _deploy_prior(self) -> None:
        self.deployed = Deployment(self._prior_hashes[self.schedule.prior], self.schedule.prior)
