"""One fine-tuning run: the controller decides, a source plays episodes, and the learner learns.

The method is `Run._iterate`. `BaseRun`, before it, holds what batch mode shares with it.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np

from twbr_rllib.control.answer import best_prospect, conclude
from twbr_rllib.control.controller import Controller, Decision
from twbr_rllib.control.episodes import Outcome, Request
from twbr_rllib.control.forecast import require_a_chance
from twbr_rllib.control.online import OnlineController
from twbr_rllib.control.schedule import UpdateRequest
from twbr_rllib.errors import InputError
from twbr_rllib.loop.audit import Auditor
from twbr_rllib.loop.protocols import EpisodeSource, Learner
from twbr_rllib.loop.sampler import Sampler
from twbr_rllib.loop.state import Iteration, RunState
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.modes import with_noise_scaled, without_noise
from twbr_rllib.policies.residual import limits_of
from twbr_rllib.records.episodes import Episode, Purpose
from twbr_rllib.records.messages import ShowProgress, silent
from twbr_rllib.records.rows import Answer, RunSummary, Verdict
from twbr_rllib.records.tables import RunRows
from twbr_rllib.settings.run import RunSettings

C = TypeVar("C", bound=Controller)
_UNMARKED_ENDING = (
    "An episode was terminated with no word on why, so it counts as a failure, and so will others like it. If such an "
    'ending is a success, set info["is_success"] = True in its last step, or a column `success` in its log. '
    'info["failure"] = True confirms a failure.'
)


class BaseRun(Generic[C]):
    def __init__(self, settings: RunSettings, learner: Learner, controller: C, sampler: Sampler) -> None:
        self.settings, self.priors = settings, dict(learner.priors())
        policies = {prior.hash: prior for prior in self.priors.values()}
        self.state = RunState(controller, sampler, Auditor(settings), policies)
        self._learner, self._iteration = learner, Iteration()

    @property
    def controller(self) -> C:
        return self.state.controller

    @property
    def done(self) -> bool:
        return self.controller.done and self.state.failure is None

    @property
    def steps(self) -> int:
        """The budget spent so far."""
        return self.controller.steps

    @property
    def deployed(self) -> Policy:
        """Before the first iteration has chosen, the first prior."""
        return self.state.policies[self.controller.deployed.policy_hash]

    @property
    def notices(self) -> list[str]:
        """Sentences that the user should read, oldest first."""
        return list(self.controller.notices.values())

    @property
    def history(self) -> RunRows:
        state = self.state
        return RunRows(list(state.progress), list(self.controller.certifier.decisions), list(state.sampler.rows))

    def summary(self) -> RunSummary:
        return self.state.summary()

    def get_state(self) -> RunState[C]:
        """A copy of everything but the learner and the source, between two iterations."""
        return copy.deepcopy(self.state)

    def set_state(self, state: RunState[C]) -> None:
        self.state = copy.deepcopy(state)

    def observe(self, episode: Episode) -> None:
        if episode.is_unmarked:
            self.controller.notices.setdefault("unmarked", _UNMARKED_ENDING)
        limits = limits_of(next(iter(self.priors.values())))
        if limits and (crossing := limits.describe_crossing(episode.transitions.next_observations[-1])):
            self.controller.notices.setdefault("crossed", f"An episode failed by crossing a limit: {crossing}.")
        self._learner.observe(episode.transitions, failed=episode.failed)

    def _learn(self, next_updates: Callable[[], UpdateRequest | None], show: ShowProgress = silent) -> None:
        """The updates that the steps so far have earned."""
        while request := next_updates():
            with self._iteration.timing("mismatch"):  # equations 1 to 4, in `learning/reweighting.py`
                self.controller.see_overlap(self._learner.reweigh(request.hyperparameters))
            if request.updates:
                with self._iteration.timing("learning"):  # equations 5 and 6
                    played_well = self.state.policies.get(self.controller.anchor.policy_hash or "")
                    hyperparameters = replace(request.hyperparameters, played_well=played_well)
                    losses = self._learner.learn(request.updates, hyperparameters)
                self._iteration.losses.append((losses, request.updates))
                done = self.controller.schedule.updates
                show("Updates", done, max(done, round(self.steps * self.settings.learner.update_ratio)))

    def _restart_if_told(self) -> None:
        policy_hash, self.controller.restart = self.controller.restart, None
        if policy_hash:
            self._learner.restart_from(self.state.policies[policy_hash])

    def _outcome(self, episode: Episode) -> Outcome:
        discount, screen_steps = self.settings.gate.discount, self.controller.plan.screen_steps
        start = replace(episode, transitions=episode.transitions[:screen_steps])
        return Outcome(
            episode.total_reward(discount),
            len(episode),
            episode.cost,
            episode.failed,
            early_return=start.total_reward(discount),
            median_reward=float(np.median(episode.transitions.rewards)) if episode.failed else 0.0,
        )


class Run(BaseRun[OnlineController]):
    def __init__(self, settings: RunSettings, max_episode_steps: int, learner: Learner, source: EpisodeSource) -> None:
        controller = OnlineController(settings, max_episode_steps, prior_hashes(learner))
        require_a_chance(settings, controller.plan)
        sampler = Sampler(settings.seed, settings.gate.discount, max_episode_steps)
        super().__init__(settings, learner, controller, sampler)
        self._source = source

    def step(self) -> None:
        """One iteration. The first only evaluates the priors and deploys one, so that its row shows the start."""
        if self.done:
            return
        self.require_whole()
        self._iteration = Iteration()
        self.controller.begin_iteration()
        try:
            self._certify() if self.is_certifying else self._iterate()
        except BaseException as error:
            self.state.failure = str(error) or type(error).__name__
            raise

    def _iterate(self) -> None:
        """One pass of the paper's section 6."""
        controller, start, failures = self.controller, self.steps, self.limited_failures
        self._collect()  # with the newest candidate while the account allows, or else with the deployed policy
        if self.limited_failures <= failures:  # a new failure ends the play, so that a checkpoint records it
            self._evaluate_priors()
        if self.state.progress:  # after the first iteration
            self._restart_if_told()  # by a failed trial, a new prior or a drift
            self._learn(controller.next_updates)
            if decision := self._gate():
                if decision.verdict is Verdict.PASS:
                    controller.deploy(decision)
                elif decision.verdict is Verdict.HARMFUL:
                    controller.roll_back(decision)
                controller.settle()
        self._restart_if_told()  # by a rollback
        if controller.wants_trial:
            controller.trials.offer(self._freeze_candidate(controller.trials.next_noise))
        if self.steps == start:  # the last gate was skipped, which frees the steps that it had kept
            self._collect()
        self._end_iteration()

    def _collect(self) -> None:
        while request := self.controller.collect_request():
            self._collect_wave(request)

    def _evaluate_priors(self) -> None:
        while request := self.controller.prior_request():
            self._collect_wave(request)
        crossing, priors = self.controller.notices.get("crossed"), self.controller.priors
        if crossing and not (self.state.progress or priors.opening) and priors.choice.yardstick.failure_rate > 0.5:
            raise InputError(
                f"{crossing} The prior failed in most of its own episodes, and the shield falls back to it, so the run "
                "ends here. Check the limit and its unit, or start from a controller that keeps it."
            )

    def _collect_wave(self, request: Request) -> None:
        """Episodes outside a gate, and what follows from them."""
        controller, outcomes = self.controller, self._play(request)
        is_drift_test_due = request.purpose is not Purpose.PRIOR and controller.has_played_enough
        if request.max_steps < controller.plan.episode_steps:
            pass  # the budget cut it short, so it is no evidence
        elif controller.weigh_drift(request, outcomes, is_due=is_drift_test_due):
            controller.start_over()
            self._learner.forget_target()
        elif request.prior is not None:
            if controller.weigh_prior(request, outcomes):
                controller.choose_prior()
        elif request.purpose is Purpose.TRIAL:
            noisy, probes = ([], outcomes) if controller.trials.is_probing else (outcomes, [])
            if controller.weigh_trials(noisy, probes):
                controller.restart_learning()
        elif controller.weigh_deployed(outcomes):
            controller.deploy_prior()
        controller.settle()

    def _gate(self) -> Decision | None:
        """Opens a gate if one is due, and plays this iteration's part of the one that is open."""
        controller, decision = self.controller, None
        if controller.wants_candidate:
            candidate = self._freeze_candidate(noise=0.0 if controller.wants_no_noise else 1.0)
            asks_critics = self.settings.gate.enabled and self.settings.screen.kind == "critics"
            decision = controller.submit(
                candidate, self._learner.predicted_gains(self.deployed) if asks_critics else ()
            )
        while decision is None and not controller.has_played_enough and (request := controller.gate_request()):
            decision = self._gate_wave(request)
        return decision

    def _gate_wave(self, request: Request) -> Decision | None:
        controller, outcomes = self.controller, self._play(request)
        if request.max_steps < controller.plan.episode_steps:
            controller.certifier.record_rollouts(outcomes, controller.priors.choice, self.steps)
        elif decision := controller.weigh_gate(outcomes):
            return decision
        controller.settle()
        return None

    def _freeze_candidate(self, noise: float) -> str:
        """The hash of a copy of the candidate, with that share of its noise."""
        candidate = self._learner.candidate()
        policy = with_noise_scaled(candidate, noise) if noise else without_noise(candidate)
        self.state.policies.setdefault(policy.hash, policy)
        return policy.hash

    def _play(self, request: Request) -> list[Outcome]:
        """Every episode that the budget pays for is learned from, and booked in the account."""
        policy = self.state.policies[request.policy_hash]
        episodes = self._sample(policy, request.purpose, request.episodes, request.max_steps)
        if request.purpose in (Purpose.COLLECT, Purpose.TRIAL):
            self.state.measure_start(self._learner, self.priors, episodes[0])
        if not self.controller.is_extended:  # the learner has room for no more, and learns no more
            for episode in episodes:
                self.observe(episode)
        outcomes = list(map(self._outcome, episodes))
        if request.prior is None and request.max_steps == self.controller.plan.episode_steps:
            self.controller.move_anchor(request.policy_hash, outcomes)
        self.state.sampler.enter(self.controller.book(request, outcomes), is_gated=self.settings.gate.enabled)
        return outcomes

    def _sample(self, policy: Policy, purpose: Purpose, count: int, max_steps: int) -> list[Episode]:
        with self._iteration.timing("episodes"):
            return self.state.sampler.play(self._source, policy, purpose, count, max_steps)

    def _end_iteration(self) -> None:
        state = self.state
        state.forget_candidates(self.priors)
        deployed_return = self._audit() if state.auditor.plays_episodes else state.estimate_return(self.priors)
        state.write_progress(self._iteration, deployed_return)

    def _audit(self) -> float:
        controller, discount = self.controller, self.settings.gate.discount
        valuation = controller.account.valuation
        assert valuation is not None

        def measure(policy: Policy, count: int) -> list[float]:
            audited = without_noise(policy) if self.settings.audit.deterministic else policy
            episodes = self._sample(audited, Purpose.AUDIT, count, controller.plan.episode_steps)
            return [valuation.reported(one.total_reward(discount), len(one), failed=one.failed) for one in episodes]

        return self.state.auditor.audit(
            self.deployed, self.priors.values(), measure, self.steps, controller.drift_alarms
        )

    def extend(self) -> int:
        """After an answer of `better_so_far`: each `step` plays a wave of its gate. Gives the most episodes."""
        is_better = self.done and conclude(self.controller).answer is Answer.BETTER_SO_FAR
        if not (is_better and (prospect := best_prospect(self.controller))):
            raise InputError("Only a run that has ended with a policy that is better so far has one to certify.")
        self.controller.extend(prospect.test, prospect.episodes_needed)
        return prospect.episodes_needed

    def _certify(self) -> None:
        """For `twbr certify`: one wave, so that the run is saved after each. A short account waits, as in a run."""
        controller = self.controller
        if (request := controller.gate_request()) is None:
            request = controller.collect_request()
            assert request is not None
            self._collect_wave(request)
        elif decision := self._gate_wave(request):
            if decision.verdict is Verdict.PASS:
                controller.deploy(decision)
            elif decision.verdict is Verdict.HARMFUL:
                controller.roll_back(decision)
            controller.settle()
        if controller.done:
            self._end_iteration()

    @property
    def is_certifying(self) -> bool:
        """From `extend` until its gate ends."""
        return self.controller.is_extended and not self.controller.done

    @property
    def episodes_left(self) -> int:
        """In the budget, at full length."""
        return (self.controller.budget - self.steps) // self.controller.plan.episode_steps

    @property
    def limited_failures(self) -> int:
        """Candidates' failures so far, if they have a limit."""
        account = self.controller.account
        return account.failures if math.isfinite(account.max_failures) else 0

    def note(self, subject: str, notice: str) -> None:
        self.controller.notices[subject] = notice

    def require_whole(self) -> None:
        """Going on from half an iteration could drop episodes from a gate, or submit a learner that has diverged."""
        if self.state.failure is not None:
            raise InputError(
                "This run ended in the middle of an iteration, so it can neither go on nor be saved. Restore a "
                f"checkpoint, or start afresh. It was ended by: {self.state.failure}"
            )


def prior_hashes(learner: Learner) -> dict[str, str]:
    return {name: prior.hash for name, prior in learner.priors().items()}
