"""The state machine that makes every decision of a run. It is picklable, and plays and learns nothing itself."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from twbr_rllib.control import answer
from twbr_rllib.control.account import Account, Entry
from twbr_rllib.control.assumptions import broken_limit, require_costs
from twbr_rllib.control.certifier import Certifier, Reference, Test
from twbr_rllib.control.gate_schedule import with_margin
from twbr_rllib.control.messages import Outcome, Request, UpdateRequest
from twbr_rllib.control.overlap import overlap_notices
from twbr_rllib.control.plan import make_plan
from twbr_rllib.control.prior_evaluation import PriorEvaluation
from twbr_rllib.control.schedule import Schedule
from twbr_rllib.control.screen import as_a_whole_episode
from twbr_rllib.control.trials import Trials
from twbr_rllib.control.watch import Watch
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.messages import Overlap
from twbr_rllib.records.rows import GateRow, Reason, Verdict
from twbr_rllib.settings.run import RunSettings

_MOST_EPISODES_ADVISED = 1000  # a gain that needs more to certify is too small to call one
_NO_PASS = {
    Reason.RETURN: "no candidate was shown to be better",
    Reason.FAILURES: "the last candidate failed too often",
    Reason.COST: "the last candidate was not shown to keep gate.max_cost",
    Reason.WORSE: "the last candidate was worse",
}


@dataclass(frozen=True)
class Deployment:
    policy_hash: str
    prior: str | None = None  # its name, if it is a prior


class Controller:
    """An iteration calls `begin_iteration`; plays and `record`s each `collect_request`, then each `prior_request`;
    does each lesson; if `wants_candidate`, `submit`s one; plays each `gate_request`; and if `wants_trial`, `offer`s
    the candidate that collects next."""

    def __init__(self, settings: RunSettings, max_episode_steps: int, prior_hashes: Mapping[str, str]) -> None:
        first = settings.prior_choice.fixed or next(iter(prior_hashes))
        self.plan = make_plan(settings, max_episode_steps, prior_hashes)
        self.notices: dict[str, str] = {}  # by subject, so that each is said once
        self.prior_evaluation = PriorEvaluation(settings, self.plan, prior_hashes)
        self.certifier = Certifier(settings, self.plan, self.notices)
        self.account = Account(settings.gate, side_by_side=max(settings.gate.wave, settings.collect.episodes))
        self.trials = Trials()
        self.schedule = Schedule(settings, first)
        self.deployed = Deployment(prior_hashes[first], first)
        self.budget = settings.budget  # `extend` raises it
        self.steps = self.drift_alarms = self.last_alarm = 0
        self._settings, self._prior_hashes = settings, dict(prior_hashes)
        self._deployed_outcomes: list[Outcome] = []  # of a deployed candidate; a prior's are in the survey
        self._episodes = self._collect_until = 0
        self._restart: str | None = None
        self._obstacle: str | None = None
        watching = settings.watch.enabled and settings.gate.enabled
        self.watch = Watch(settings.watch.false_alarm_rate, settings.seed) if watching else None

    def take_over(self, steps: int, episodes: int, deployed_outcomes: Sequence[Outcome], restart: str | None) -> None:
        """From the controller of an earlier release. The outcomes are as they are counted."""
        self.steps, self._episodes, self._restart = steps, episodes, restart
        self._deployed_outcomes = list(deployed_outcomes)

    @property
    def done(self) -> bool:
        return self.steps >= self.budget

    @property
    def is_over(self) -> bool:
        """Whether there is an answer to give."""
        return self.done

    @property
    def certified(self) -> bool | None:
        """Whether a guaranteed bound puts the deployed policy above the floor. None in a run without a gate."""
        if self.deployed.prior is None and (passed := self.certifier.pass_of(self.deployed.policy_hash)):
            return passed.guaranteed
        if not self._settings.gate.enabled:
            return None
        return self.certifier.guaranteed and self.prior_evaluation.certifies(self.schedule.prior)

    @property
    def policies_in_use(self) -> set[str]:
        tests = (test.policy_hash for test in (self.certifier.test, self.certifier.unfinished) if test)
        return {self.deployed.policy_hash, *tests, *filter(None, [self.trials.policy_hash])}

    @property
    def why_no_candidates(self) -> str | None:
        """Why no uncertified policy may play, however high the balance."""
        if self.account.failures_left == 0:
            return f"candidates failed in {self.account.failures} episodes, which reaches gate.max_failures"
        if self._settings.gate.baseline is not None and self.drift_alarms:
            return "gate.baseline describes the target before it changed"
        return self._obstacle and f"no candidate can pass the gate as things stand: {self._obstacle}"

    def begin_iteration(self) -> None:
        self._collect_until = self.steps + self.plan.collect_steps

    @property
    def has_played_enough(self) -> bool:
        """For this iteration. A gate may span several, so that a run can stop and be saved between its episodes."""
        return self.steps >= self._collect_until

    def collect_request(self) -> Request | None:
        """By the newest candidate while the account allows, and otherwise by the deployed policy."""
        gate_schedule, full_length = self.certifier.gate_schedule, self.plan.episode_steps
        is_gates_turn = gate_schedule.is_last(self.steps) or self.gate_request() is not None
        if self.prior_evaluation.opening or self.done or self.has_played_enough or is_gates_turn:
            return None
        room = self._limit - self.steps
        episodes = max(1, min(self._settings.collect.episodes, room // full_length))
        is_watchs_turn = self.watch is not None and self.watch.is_due(self.budget / self._mean_length)
        if self.trials.policy_hash and self._holds_trials and self._uncertified_room and not is_watchs_turn:
            return Request(Purpose.TRIAL, self.trials.policy_hash, min(episodes, self._uncertified_room), full_length)
        return Request(
            Purpose.COLLECT, self.deployed.policy_hash, episodes, min(full_length, room), self.deployed.prior
        )

    def prior_request(self) -> Request | None:
        """After the first episodes, a prior other than the chosen one needs the account's cover too."""
        request = self.prior_evaluation.request(
            self.steps, self.certifier.gate_schedule.limit, self.trials.expected_return
        )
        if request is None or self.prior_evaluation.valuation is None or not self._settings.gate.enabled:
            return request
        chosen = self.prior_evaluation.choice.leader if self.prior_evaluation.opening else self.schedule.prior
        episodes = request.episodes if request.prior == chosen else int(min(request.episodes, self.account.affordable))
        return replace(request, episodes=episodes) if episodes else None

    def next_updates(self) -> UpdateRequest | None:
        """Updates after the last gate could never be deployed, so those that its steps will earn are done before it."""
        if self.steps == self.last_alarm or self.budget > self._settings.budget:
            return None  # the learner has no row of the changed target yet, or the candidate is final
        last_chance = self.certifier.gate_schedule.is_last(self.steps) and not self.prior_evaluation.opening
        return self.schedule.next_updates(self.budget if last_chance else self.steps)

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
        gate_schedule, gate = self.certifier.gate_schedule, self._settings.gate
        if self.prior_evaluation.opening or self.certifier.test is not None:
            return False
        if not gate.enabled:
            return self._can_explore
        if gate_schedule.is_last(self.steps):
            return True
        if not (self._is_warm and self._uncertified_room):
            return False
        return gate_schedule.is_due(self.steps, self._mean_length, self.schedule.multipliers.gate_frequency) and (
            not gate.trials
            or self.certifier.is_worth_a_gate(self.reference, self.trials.typical, self.steps, self._mean_length)
        )

    @property
    def wants_no_noise(self) -> bool:
        """In the candidate that is wanted now. Without trials, those before the last must explore once deployed."""
        gate = self._settings.gate
        is_last = self.certifier.gate_schedule.is_last(self.steps) if gate.enabled else self.done
        return gate.deterministic and (is_last or (gate.enabled and gate.trials))

    def submit(self, candidate_hash: str, predicted_gains: Sequence[float] = ()) -> None:
        """Offer a frozen candidate. Only the `critics` screen reads its predicted gains over the deployed policy."""
        if not self._settings.gate.enabled:
            self._deploy_candidate(candidate_hash, [])
        elif candidate_hash == self.deployed.policy_hash or self.why_no_candidates or not self._is_warm:
            self.certifier.skip(self.steps)
        else:
            self.certifier.consider(candidate_hash, predicted_gains, self.reference, self.steps, self._mean_length)

    def gate_request(self) -> Request | None:
        """None also while an open gate waits for the deployed policy to earn its next episode."""
        if (request := self.certifier.request()) is None or not self._uncertified_room:
            return None
        return replace(request, episodes=min(request.episodes, self._uncertified_room))

    @property
    def wants_trial(self) -> bool:
        return self._holds_trials and self._can_explore and self._uncertified_room > 0

    def offer(self, candidate_hash: str) -> None:
        """The newest candidate, with `trials.next_noise` of its noise."""
        self.trials.offer(candidate_hash)

    def record(self, request: Request, outcomes: Sequence[Outcome]) -> list[Entry]:
        """The episodes that a request asked for, or the first few of them. Gives their entries, if they are booked."""
        entries = self.book(request, outcomes)
        self.weigh(request, outcomes)
        self.settle()
        return entries

    def book(self, request: Request, outcomes: Sequence[Outcome]) -> list[Entry]:
        """Spends the steps, and moves the balance. The priors' first episodes set the account up instead."""
        require_costs(self._settings.gate, outcomes)
        self.steps += sum(outcome.length for outcome in outcomes)
        self._episodes += len(outcomes)
        is_a_candidates = request.purpose.is_a_candidates
        if request.max_steps == self.plan.episode_steps:
            self.certifier.check_ranges(outcomes)
        elif is_a_candidates:
            outcomes = [
                as_a_whole_episode(one, self.prior_evaluation.choice, self.plan.episode_steps) for one in outcomes
            ]
        else:
            return []
        if self.account.valuation is None or (self.prior_evaluation.valuation is None and not is_a_candidates):
            return []
        entries = [self.account.book(outcome, is_a_candidates=is_a_candidates) for outcome in outcomes]
        if is_a_candidates and math.isfinite(self.account.max_failures) and any(entry.failed for entry in entries):
            self._collect_until = self.steps  # so that the failure is saved before anything else is played
        return entries

    def weigh(self, request: Request, outcomes: Sequence[Outcome]) -> None:
        """Takes booked episodes as evidence."""
        if request.max_steps < self.plan.episode_steps:
            if request.purpose is Purpose.GATE:
                self.certifier.record_rollouts(outcomes, self.prior_evaluation.choice, self.steps)
        elif request.purpose is Purpose.GATE:
            self._weigh_gate(self._counted(outcomes))
        elif self._drifted(request, outcomes):
            self._start_over()
        elif request.prior is not None:
            self._weigh_prior(request, outcomes)
        elif request.purpose is Purpose.TRIAL:
            self._weigh_trial(self._counted(outcomes))
        else:
            self._weigh_deployed(self._counted(outcomes))

    def settle(self) -> None:
        """While no episode is under way: brings the account and the gates' sizes up to date."""
        prior_evaluation, certifier = self.prior_evaluation, self.certifier
        if prior_evaluation.stale and self.budget > self._settings.budget:
            self.budget = self.steps  # an alarm has closed the extension's gate
        if prior_evaluation.valuation is None or prior_evaluation.stale:
            return
        self.account.revalue(prior_evaluation.valuation, prior_evaluation.choice.floor)
        self.account.credit(prior_evaluation.take_first_episodes())
        self.account.tolerate_failures(are_routine=prior_evaluation.choice.yardstick.fails_routinely)
        if self._settings.gate.enabled and not prior_evaluation.opening and not certifier.gate_schedule.closed:
            self._obstacle = certifier.obstacle(self.reference)
            if certifier.test is None:
                certifier.plan_ahead(self.reference, self.trials.typical, self.steps, self._episodes)
        if self._settings.gate.enabled and (cause := self.why_no_candidates):
            self.notices.setdefault("stopped", f"From step {self.steps:,}, no new policy was tried, because {cause}.")
            certifier.close(self.steps)
        else:
            self.notices.pop("stopped", None)
        certifier.close_if_out_of_room(self._limit - self.steps, self.steps)
        if self.budget > self._settings.budget and certifier.test is None:
            self.budget = self.steps  # an extension ends with its gate

    @property
    def reference(self) -> Reference:
        prior_evaluation, prior = self.prior_evaluation, self.deployed.prior
        assert prior_evaluation.valuation is not None
        outcomes = self._deployed_outcomes if prior is None else prior_evaluation.choice.records[prior].outcomes
        return Reference(
            prior_evaluation.choice, prior_evaluation.valuation.failure_return, [one.episode_return for one in outcomes]
        )

    def conclude(self) -> answer.Conclusion:
        """The plain answer, if the run were to end now."""
        prior = self.schedule.prior
        if self.prior_evaluation.opening or self.prior_evaluation.stale:
            return answer.keep_controller(prior, None, "the priors were not measured on the target as it is now")
        prior_return = self.prior_evaluation.choice.records[prior].mean
        if self.deployed.prior is None and self.certified:
            passed = self.certifier.pass_of(self.deployed.policy_hash)
            assert passed is not None
            return answer.certified(passed, self._settings.gate.delta, prior, prior_return)
        if sequel := self._sequel():
            _, outcomes, needed = sequel
            mean = fmean(one.episode_return for one in outcomes)
            return answer.better_so_far(mean, len(outcomes), prior, prior_return, needed)
        return answer.keep_controller(prior, prior_return, self._why_no_certificate)

    @property
    def _why_no_certificate(self) -> str:
        last = next(reversed(self.certifier.decisions), None)
        if self.certifier.is_void:
            return "an episode lay outside the declared range, so nothing can be certified"
        if self._settings.gate.enabled and (cause := self.why_no_candidates):
            return cause
        if last is not None and last.verdict is Verdict.PASS and self.deployed.prior is not None:
            return "the pass of the last candidate no longer stands"
        return _NO_PASS[last.reason if last and last.reason else Reason.RETURN]

    def extend(self) -> int:
        """Raises the budget by the episodes that the better policy still needs, and gives their count."""
        sequel = self._sequel()
        assert sequel is not None
        test, _, needed = sequel
        self.budget = self.steps + needed * self.plan.episode_steps
        self.certifier.reopen(test, needed)
        return needed

    def _sequel(self) -> tuple[Test, Sequence[Outcome], int] | None:
        """The test that could still certify a better policy, that policy's episodes, and how many more it needs."""
        if unfinished := self.certifier.unfinished:
            return self._sequel_of(unfinished.policy_hash, unfinished.gate.outcomes)
        if self.deployed.prior is None:
            return self._sequel_of(self.deployed.policy_hash, self._deployed_outcomes or list(self.trials.typical))
        return None

    def _sequel_of(self, policy_hash: str, outcomes: Sequence[Outcome]) -> tuple[Test, Sequence[Outcome], int] | None:
        certifier, best = self.certifier, self.prior_evaluation.choice.records[self.prior_evaluation.choice.leader]
        if not outcomes or self.why_no_candidates or fmean(one.episode_return for one in outcomes) <= best.mean:
            return None
        if (
            self._settings.gate.max_failure_rate is None
            and fmean(one.failed for one in outcomes) > self.prior_evaluation.choice.yardstick.failure_rate
        ):
            return None
        if (test := certifier.sequel(self.reference, policy_hash)) is None:
            return None
        needed = with_margin(test.gate.episodes_needed(outcomes))
        return (test, outcomes, int(needed)) if needed <= _MOST_EPISODES_ADVISED else None

    @property
    def _mean_length(self) -> float:
        return self.steps / self._episodes

    @property
    def _limit(self) -> int:
        return self.budget if self.certifier.gate_schedule.closed else self.certifier.gate_schedule.limit

    @property
    def _is_warm(self) -> bool:
        return self.schedule.updates > self._settings.learner.critic_warmup

    @property
    def _can_explore(self) -> bool:
        """Until its first update the candidate is the prior with noise, which shows the critics other actions."""
        learner = self._settings.learner
        return self._is_warm or (learner.update_ratio > 0 and not learner.from_scratch)

    @property
    def _holds_trials(self) -> bool:
        """None once the last gate has begun, since what they taught could never be deployed."""
        gate, certifier = self._settings.gate, self.certifier
        is_open = not (self.prior_evaluation.opening or certifier.gate_schedule.closed or certifier.test)
        return gate.enabled and gate.trials and is_open

    @property
    def _uncertified_room(self) -> int:
        """The candidate's episodes that may start side by side: each reserves a total loss, and a failure."""
        account = self.account
        return 0 if self.why_no_candidates else int(min(account.affordable, account.failures_left, self.budget))

    def _counted(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        valuation = self.prior_evaluation.valuation or self.account.valuation
        assert valuation is not None
        return [valuation.counted(outcome) for outcome in outcomes]

    def _weigh_trial(self, outcomes: Sequence[Outcome]) -> None:
        trials, account = self.trials, self.account
        trials.see(outcomes, has_noise=not trials.is_probing)
        if not trials.is_probing and account.total_loss:
            trials.adapt_noise((account.floor - fmean(one.episode_return for one in outcomes)) / account.total_loss)
        if any(one.failed for one in outcomes) and not self.prior_evaluation.choice.yardstick.fails_routinely:
            self._roll_back()

    def _weigh_deployed(self, outcomes: Sequence[Outcome]) -> None:
        """A pass is withdrawn once the policy has tripped more often than the prior. That spends no delta."""
        gate, prior = self._settings.gate, self.prior_evaluation.choice.yardstick
        self._deployed_outcomes += outcomes
        trips, episodes = sum(one.is_reported_failure for one in self._deployed_outcomes), len(self._deployed_outcomes)
        if not gate.enabled:
            self.trials.see(outcomes, has_noise=True)
        elif gate.max_failure_rate is None and not prior.fails_routinely and trips > prior.failure_rate * episodes:
            self.notices["withdrawn"] = (
                f"By step {self.steps:,}, the policy that had passed had failed in {trips} of {episodes} episodes, "
                "which is more often than the prior. So the prior was deployed again."
            )
            self._deploy_prior()

    def _weigh_gate(self, outcomes: Sequence[Outcome]) -> None:
        test = self.certifier.test
        assert test is not None
        self.trials.see(outcomes, has_noise=False)
        if decision := self.certifier.record(outcomes, self.steps):
            self._follow(decision, test)

    def _follow(self, decision: GateRow, test: Test) -> None:
        if decision.verdict is Verdict.PASS:
            self._deploy_candidate(decision.policy_hash, test.gate.outcomes)
        elif decision.verdict is Verdict.HARMFUL:
            if self._settings.gate.rollback == "prior" or test.policy_hash == self.deployed.policy_hash:
                self._deploy_prior()
            self._roll_back()

    def _roll_back(self) -> None:
        self._restart = self.deployed.policy_hash
        self.schedule.set_back()
        self.trials.forget()

    def _weigh_prior(self, request: Request, outcomes: Sequence[Outcome]) -> None:
        prior_evaluation = self.prior_evaluation
        prior_evaluation.record(request, outcomes)
        if prior_evaluation.stale or prior_evaluation.valuation is None:
            return
        self.schedule.failure_reward = prior_evaluation.valuation.failure_reward
        opening, incumbent = prior_evaluation.opening, self.schedule.prior
        if opening and self._wants_more_priors():
            return
        self.schedule.prior, self.schedule.anchor = prior_evaluation.conclude(None if opening else incumbent)
        if self.deployed.prior is not None:
            self._deploy_prior()
        if opening:
            self._finish_opening()
        elif self.schedule.prior != incumbent:
            self.schedule.raise_kl_weight()

    def _wants_more_priors(self) -> bool:
        self.settle()
        return self.prior_request() is not None

    def _finish_opening(self) -> None:
        prior, gate = self.schedule.prior, self._settings.gate
        if self.drift_alarms == 0:
            self._restart = self.deployed.policy_hash
        # After a drift the candidate may well be good still, so it need not wait.
        self.certifier.gate_schedule.wait_from(None if self.drift_alarms else self.steps)
        if gate.enabled and (notice := broken_limit(gate, prior, self.prior_evaluation.choice.records[prior].outcomes)):
            self.notices.setdefault("limit", notice)

    def _drifted(self, request: Request, outcomes: Sequence[Outcome]) -> bool:
        """Tested once an iteration. A gate's returns never get here, since passing has selected them."""
        if self.watch is None or self.prior_evaluation.stale:
            return False
        if request.purpose is Purpose.TRIAL:
            self.watch.miss(len(outcomes))
        else:
            self.watch.add(request.policy_hash, [outcome.episode_return for outcome in outcomes])
        due = request.purpose is not Purpose.PRIOR and self.has_played_enough
        return due and self.watch.sees_a_change(self.deployed.policy_hash)

    def _start_over(self) -> None:
        """The old episodes describe another system, so every certificate lapses."""
        self.drift_alarms += 1
        self.last_alarm = self.steps
        self.certifier.close(self.steps)
        self.certifier.unfinished, self.certifier.ratchet = None, -math.inf
        self.prior_evaluation.start_over(self.steps)
        self.certifier.gate_schedule.closed |= self.prior_evaluation.stale
        self.schedule.set_back()
        self.trials.forget()
        self._deploy_prior()
        if self.watch is not None:
            self.watch.forget()
        sequel = "The priors are evaluated again, and candidates must pass again."
        if self.prior_evaluation.stale:
            sequel = "Too little budget is left to certify again, so the prior is deployed without a certificate."
        self.notices[f"drift {self.drift_alarms}"] = (
            f"The target seems to have changed by step {self.steps:,}, so earlier certificates have lapsed. {sequel}"
        )

    def _deploy_candidate(self, policy_hash: str, outcomes: Sequence[Outcome]) -> None:
        self.deployed, self._deployed_outcomes = Deployment(policy_hash), list(outcomes)

    def _deploy_prior(self) -> None:
        self.deployed = Deployment(self._prior_hashes[self.schedule.prior], self.schedule.prior)
