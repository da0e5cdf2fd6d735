"""What every run decides from its episodes, whether it plays them itself or is brought their logs.

The `weigh_` methods take in episodes, and deploy nothing. What is deployed changes when the loop calls
`deploy`, `roll_back`, `choose_prior`, `deploy_prior` or `start_over`. Nothing here plays or learns.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from twbr_rllib.control.account import Account
from twbr_rllib.control.anchor import MovingAnchor
from twbr_rllib.control.certifier import Certifier, Reference
from twbr_rllib.control.episodes import Outcome, Request, Valuation, broken_limit
from twbr_rllib.control.priors import PriorEvaluation
from twbr_rllib.control.schedule import Schedule, overlap_notices
from twbr_rllib.control.trials import Trials
from twbr_rllib.control.watch import Watch
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.messages import Overlap
from twbr_rllib.records.rows import Verdict


@dataclass(frozen=True)
class Deployment:
    policy_hash: str
    prior: str | None = None  # its name, if it is a prior


@dataclass(frozen=True)
class Decision:
    """A verdict on a candidate, with the episodes that it rests on."""

    verdict: Verdict
    policy_hash: str
    outcomes: Sequence[Outcome] = ()


class Controller:
    """Episodes are booked in the account, weighed as evidence and acted on. Then `settle` prepares for the next."""

    def __init__(self, priors: PriorEvaluation, certifier: Certifier, account: Account, trials: Trials) -> None:
        self.priors, self.certifier, self.account, self.trials = priors, certifier, account, trials
        settings = self.settings = certifier.settings
        self.plan = certifier.plan
        self.notices = certifier.notices  # by subject, so that each is said once
        first = settings.prior_choice.fixed or next(iter(priors.hashes))
        self.schedule = Schedule(settings, first)
        self.deployed = Deployment(priors.hashes[first], first)
        self.deployed_outcomes: list[Outcome] = []  # of a deployed candidate; `priors` keeps a prior's
        self.anchor = MovingAnchor()
        self.restart: str | None = None  # the policy that the candidate must restart from before it learns again
        self.budget = settings.budget  # `twbr certify` raises it
        self.steps = self.episodes = self.drift_alarms = self.last_alarm = 0
        watching = settings.watch.enabled and settings.gate.enabled
        self.watch = Watch(settings.watch.false_alarm_rate, settings.seed) if watching else None
        self._obstacle: str | None = None

    @property
    def done(self) -> bool:
        return self.steps >= self.budget

    @property
    def has_answer(self) -> bool:
        return self.done

    @property
    def steps_left(self) -> int:
        """For anything but a last gate that is still to come."""
        gates = self.certifier.gate_schedule
        return (self.budget if gates.closed else gates.limit) - self.steps

    @property
    def certified(self) -> bool | None:
        """Whether a guaranteed bound puts the deployed policy above the floor. None in a run without a gate."""
        if self.deployed.prior is None and (passed := self.certifier.pass_of(self.deployed.policy_hash)):
            return passed.guaranteed
        if not self.settings.gate.enabled:
            return None
        return self.certifier.guaranteed and self.priors.certifies(self.schedule.prior)

    @property
    def policies_in_use(self) -> set[str]:
        tests = (test.policy_hash for test in (self.certifier.test, self.certifier.unfinished) if test)
        learned_from = (self.trials.policy_hash, self.anchor.policy_hash, self.anchor.previous_hash)
        return {self.deployed.policy_hash, *tests, *filter(None, learned_from)}

    @property
    def contenders(self) -> Mapping[str, Sequence[Outcome]]:
        """The uncertified policies that a further gate could test, with their episodes."""
        if unfinished := self.certifier.unfinished:
            return {unfinished.policy_hash: unfinished.gate.outcomes}
        return {} if self.deployed.prior else {self.deployed.policy_hash: self.deployed_outcomes or self.trials.typical}

    @property
    def why_no_candidates(self) -> str | None:
        """Why no uncertified policy may play, however high the balance."""
        if self.account.failures_left == 0:
            return f"candidates failed in {self.account.failures} episodes, which reaches gate.max_failures"
        if self.settings.gate.baseline is not None and self.drift_alarms:
            return "gate.baseline describes the target before it changed"
        return self._obstacle and f"no candidate can pass the gate as things stand: {self._obstacle}"

    @property
    def is_warm(self) -> bool:
        """The actor has begun to learn."""
        return self.schedule.updates > self.settings.learner.critic_warmup

    @property
    def can_explore(self) -> bool:
        """Until its first update the candidate is the prior with noise, which shows the critics other actions."""
        return self.is_warm or (self.settings.learner.update_ratio > 0 and not self.settings.learner.from_scratch)

    @property
    def valuation(self) -> Valuation | None:
        """While the priors are measured again, the old one."""
        return self.priors.valuation or self.account.valuation

    @property
    def reference(self) -> Reference:
        priors, prior = self.priors, self.deployed.prior
        assert priors.valuation is not None
        outcomes = self.deployed_outcomes if prior is None else priors.choice.records[prior].outcomes
        return Reference(priors.choice, priors.valuation.failure_return, [one.episode_return for one in outcomes])

    def spend(self, outcomes: Sequence[Outcome]) -> None:
        self.steps += sum(outcome.length for outcome in outcomes)
        self.episodes += len(outcomes)

    def counted(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """As decisions see them: charged for a failure, and no lower than the failure return."""
        assert self.valuation is not None
        return list(map(self.valuation.counted, outcomes))

    def see_overlap(self, overlap: Overlap) -> None:
        self.schedule.see_overlap(overlap)
        for subject, notice in overlap_notices(overlap, self.settings.replay, self.steps):
            self.notices.setdefault(subject, notice)

    def weigh_drift(self, request: Request, outcomes: Sequence[Outcome], *, is_due: bool) -> bool:
        """Whether the target has changed. A gate's returns never get here, since passing has selected them."""
        if self.watch is None or self.priors.stale:
            return False
        if request.purpose is Purpose.TRIAL:
            self.watch.miss(len(outcomes))
        else:
            self.watch.add(request.policy_hash, [outcome.episode_return for outcome in outcomes])
        if not is_due:
            return False
        if self.watch.sees_a_change(self.deployed.policy_hash):
            return True
        if request.prior is None or self.priors.opening:
            return False
        played = [*self.priors.choice.records[request.prior].outcomes, *self.counted(outcomes)]
        failed = [outcome.failed for outcome in played if not outcome.is_aborted]  # one outage may abort several
        return self.watch.sees_a_breakdown(failed, self.priors.first_look, len(self.priors.hashes))

    def weigh_prior(self, request: Request, outcomes: Sequence[Outcome]) -> bool:
        """Whether every prior has played enough to be compared."""
        self.priors.record(request, outcomes)
        return not self.priors.stale and self.priors.valuation is not None

    def weigh_trials(self, noisy: Sequence[Outcome], probes: Sequence[Outcome]) -> bool:
        """Whether they were harmful: one failed, and the prior seldom does. Probes are trials without noise."""
        noisy, probes, account = self.counted(noisy), self.counted(probes), self.account
        self._adapt_reach([*noisy, *probes])
        self.trials.see(noisy, has_noise=True)
        if probes:
            self.trials.see(probes, has_noise=False)
        if noisy and account.total_loss:
            self.trials.adapt_noise((account.floor - fmean(one.episode_return for one in noisy)) / account.total_loss)
        return any(one.failed for one in (*noisy, *probes)) and not self.priors.choice.yardstick.fails_routinely

    def weigh_deployed(self, outcomes: Sequence[Outcome]) -> bool:
        """Whether a candidate that had passed has now tripped more often than the prior."""
        gate, prior, counted = self.settings.gate, self.priors.choice.yardstick, self.counted(outcomes)
        self.deployed_outcomes += counted
        self._adapt_reach(counted)
        if not gate.enabled:
            self.trials.see(counted, has_noise=True)
            return False
        trips, episodes = sum(one.is_reported_failure for one in self.deployed_outcomes), len(self.deployed_outcomes)
        if gate.max_failure_rate is not None or prior.fails_routinely or trips <= prior.failure_rate * episodes:
            return False
        self.notices["withdrawn"] = (
            f"By step {self.steps:,}, the policy that had passed had failed in {trips} of {episodes} episodes, "
            "which is more often than the prior. So the prior was deployed again."
        )
        return True

    def weigh_gate(self, outcomes: Sequence[Outcome]) -> Decision | None:
        """None while the gate wants more episodes."""
        test, counted = self.certifier.test, self.counted(outcomes)
        assert test is not None
        self._adapt_reach(counted)
        self.trials.see(counted, has_noise=False)
        row = self.certifier.record(counted, self.steps)
        return None if row is None else Decision(row.verdict, test.policy_hash, test.gate.outcomes)

    def move_anchor(self, policy_hash: str, outcomes: Sequence[Outcome]) -> None:
        """After a candidate's episodes. One that failed is no anchor, unless the prior fails routinely."""
        account = self.account
        if self.settings.kl.anchor == "prior" or account.valuation is None:
            return
        counted = self.counted(outcomes)
        if math.isfinite(account.max_failures) and any(one.failed for one in counted):
            self.anchor.see_failure(policy_hash)
        else:
            mean = fmean(one.episode_return for one in counted)
            self.anchor.see(policy_hash, mean, floor=account.floor, failure_return=account.valuation.failure_return)

    def _adapt_reach(self, counted: Sequence[Outcome]) -> None:
        floor, total_loss = self.account.floor, self.account.total_loss
        for outcome in counted:
            self.schedule.adapt_reach(1.0 if outcome.failed else (floor - outcome.episode_return) / (total_loss or 1))

    def deploy(self, passed: Decision) -> None:
        self.deployed, self.deployed_outcomes = Deployment(passed.policy_hash), list(passed.outcomes)

    def deploy_prior(self) -> None:
        self.deployed = Deployment(self.priors.hashes[self.schedule.prior], self.schedule.prior)

    def roll_back(self, harmful: Decision) -> None:
        to_prior = self.settings.gate.rollback == "prior"
        if to_prior or harmful.policy_hash == self.deployed.policy_hash:
            self.deploy_prior()
        if self.anchor.policy_hash and (to_prior or harmful.policy_hash == self.anchor.policy_hash):
            self.anchor = MovingAnchor(None if self.deployed.prior else self.deployed.policy_hash)
        self.restart_learning()

    def restart_learning(self) -> None:
        """From the last policy that played well, or else the deployed one, and more cautiously."""
        self.restart = self.anchor.policy_hash or self.deployed.policy_hash
        self.schedule.set_back()
        self.trials.forget()

    def choose_prior(self) -> None:
        """The best becomes the anchor of the KL term, and is deployed unless a candidate has passed."""
        schedule, gate, is_first_choice = self.schedule, self.settings.gate, self.priors.opening
        incumbent = None if is_first_choice else schedule.prior
        schedule.prior, schedule.anchor = self.priors.conclude(incumbent)
        if self.deployed.prior is not None:
            self.deploy_prior()
        if is_first_choice:
            if self.drift_alarms == 0:
                self.restart = self.deployed.policy_hash
            # After a drift the candidate may well be good still, so it need not wait.
            self.certifier.gate_schedule.wait_from(None if self.drift_alarms else self.steps)
            outcomes = self.priors.choice.records[schedule.prior].outcomes
            if gate.enabled and (notice := broken_limit(gate, schedule.prior, outcomes)):
                self.notices.setdefault("limit", notice)
        elif schedule.prior != incumbent:
            schedule.raise_kl_weight()

    def start_over(self) -> None:
        """After a drift. The old episodes describe another system, so every certificate lapses."""
        self.drift_alarms += 1
        self.last_alarm = self.steps
        self.certifier.close(self.steps)
        self.certifier.unfinished, self.certifier.ratchet = None, -math.inf
        self.priors.start_over(self.steps)
        self.certifier.gate_schedule.closed |= self.priors.stale
        self.schedule.set_back()
        self.trials.forget()
        self.anchor = MovingAnchor()
        self.deploy_prior()
        if self.watch is not None:
            self.watch.forget()
        sequel = "The priors are evaluated again, and candidates must pass again."
        if self.priors.stale:
            sequel = "Too little budget is left to certify again, so the prior is deployed without a certificate."
        self.notices[f"drift {self.drift_alarms}"] = (
            f"The target seems to have changed by step {self.steps:,}, so earlier certificates have lapsed. {sequel}"
        )

    def settle(self) -> None:
        """While no episode is under way: brings the account and the gates' sizes up to date."""
        priors, certifier, is_gated = self.priors, self.certifier, self.settings.gate.enabled
        if priors.valuation is None or priors.stale:
            return
        self.schedule.failure_reward = priors.valuation.failure_reward
        self.account.revalue(priors.valuation, priors.choice.floor)
        self.account.credit(priors.take_first_episodes())
        has_limits = bool(self.settings.limits.observations)  # crossing one never becomes routine
        self.account.tolerate_failures(are_routine=priors.choice.yardstick.fails_routinely and not has_limits)
        if is_gated and not priors.opening and not certifier.gate_schedule.closed:
            self._obstacle = certifier.obstacle(self.reference)
            if certifier.test is None:
                certifier.plan_ahead(self.reference, self.trials.typical, self.steps, self.episodes)
        if is_gated and (cause := self.why_no_candidates):
            self.notices.setdefault("stopped", f"From step {self.steps:,}, no new policy was tried, because {cause}.")
            certifier.close(self.steps)
        else:
            self.notices.pop("stopped", None)
        certifier.close_if_out_of_room(self.steps_left, self.steps)
