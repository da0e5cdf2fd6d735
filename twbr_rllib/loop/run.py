"""One fine-tuning run: the controller decides, the source plays, and the learner learns."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from twbr_rllib.control.controller import Controller
from twbr_rllib.control.forecast import require_a_chance
from twbr_rllib.control.messages import Outcome, Request
from twbr_rllib.errors import InputError
from twbr_rllib.loop.audit import Auditor
from twbr_rllib.loop.protocols import EpisodeSource, Learner
from twbr_rllib.loop.report import Iteration, complete_summary, mean_return, progress_row
from twbr_rllib.loop.sampler import Sampler
from twbr_rllib.loop.start import Start
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.modes import with_noise_scaled, without_noise
from twbr_rllib.records.episodes import Episode, Purpose
from twbr_rllib.records.messages import ShowProgress, silent
from twbr_rllib.records.rows import Answer, ProgressRow, RunSummary
from twbr_rllib.records.tables import RunRows
from twbr_rllib.settings.run import RunSettings

STATE_VERSION = 1
_UNMARKED_ENDING = (
    "An episode was terminated with no word on why, so it counts as a failure, and so will others like it. If such an "
    'ending is a success, set info["is_success"] = True in its last step, or a column `success` in its log. '
    'info["failure"] = True confirms a failure.'
)


@dataclass
class _State:
    controller: Controller
    sampler: Sampler
    auditor: Auditor
    policies: dict[str, Policy]  # by hash: the priors, the deployed policy, and the candidates that may still play
    progress: list[ProgressRow] = field(default_factory=list)
    start: Start | None = None
    failure: str | None = None  # what cut an iteration short


class BaseRun:
    """What a run does with its episodes, whether it plays them itself or is brought their logs."""

    def __init__(self, settings: RunSettings, learner: Learner, controller: Controller, sampler: Sampler) -> None:
        self._settings, self._learner = settings, learner
        self._priors = dict(learner.priors())
        self._iteration = Iteration()
        policies = {prior.hash: prior for prior in self._priors.values()}
        self._state = _State(controller, sampler, Auditor(settings), policies)

    @property
    def done(self) -> bool:
        return self._controller.done and self._state.failure is None

    @property
    def steps(self) -> int:
        """The budget spent so far."""
        return self._controller.steps

    @property
    def deployed(self) -> Policy:
        """Before the first iteration has chosen, the first prior."""
        return self._state.policies[self._controller.deployed.policy_hash]

    @property
    def priors(self) -> dict[str, Policy]:
        return dict(self._priors)

    @property
    def limited_failures(self) -> int:
        """Candidates' failures so far, if they have a limit."""
        account = self._controller.account
        return account.failures if math.isfinite(account.max_failures) else 0

    @property
    def notices(self) -> list[str]:
        """Sentences that the user should read, oldest first."""
        return list(self._controller.notices.values())

    @property
    def history(self) -> RunRows:
        state = self._state
        return RunRows(list(state.progress), list(state.controller.certifier.decisions), list(state.sampler.rows))

    def summary(self) -> RunSummary:
        state = self._state
        summary = complete_summary(state.auditor.summary(self.steps), state.controller, state.sampler, state.progress)
        return replace(summary, distillation_error=None if state.start is None else state.start.error)

    def get_state(self) -> dict[str, Any]:
        """A picklable copy of everything but the learner and the source, between two iterations."""
        return {"version": STATE_VERSION, "state": copy.deepcopy(self._state)}

    def set_state(self, state: dict[str, Any]) -> None:
        if state["version"] != STATE_VERSION:
            raise InputError(
                f"The checkpoint has version {state['version']}; this release reads {STATE_VERSION}. Resume it with "
                "the release that wrote it."
            )
        self._state = copy.deepcopy(state["state"])

    @property
    def _controller(self) -> Controller:
        return self._state.controller

    def _take(self, request: Request, episodes: Sequence[Episode]) -> None:
        """Every episode that the budget pays for feeds both the learner and the controller."""
        self._measure_start(request, episodes[0])
        controller, alarms = self._controller, self._controller.drift_alarms
        if controller.budget <= self._settings.budget:  # the learner has room for no more, and learns no more
            for episode in episodes:
                self._observe(episode)
        entries = controller.record(request, [self._outcome(episode) for episode in episodes])
        self._state.sampler.enter(entries, is_gated=self._settings.gate.enabled)
        if controller.drift_alarms > alarms:
            self._learner.forget_target()

    def _observe(self, episode: Episode) -> None:
        if episode.is_unmarked:
            self._controller.notices.setdefault("unmarked", _UNMARKED_ENDING)
        self._learner.observe(episode.transitions, failed=episode.failed)

    def _write_progress(self, deployed_return: float | None) -> None:
        state, controller = self._state, self._controller
        state.progress.append(progress_row(controller, self._iteration, state.sampler.rows, deployed_return))
        if controller.certifier.is_void:
            state.progress = [replace(row, certified=False) for row in state.progress]

    def _estimate(self) -> float | None:
        """The deployed policy's return without audits. One that has not played is taken for the last that has."""
        controller, valuation = self._controller, self._controller.account.valuation
        rows = [row for row in self._state.sampler.rows if row.steps > controller.last_alarm and not row.cut_short]

        def mean_of(policy_hash: str) -> float | None:
            return mean_return((row for row in rows if row.policy_hash == policy_hash), valuation)

        priors = [mean for prior in self._priors.values() if (mean := mean_of(prior.hash)) is not None]
        if (deployed := mean_of(self.deployed.hash)) is None and rows:
            deployed = mean_of(rows[-1].policy_hash)
        if deployed is None or not priors:
            return None
        return self._state.auditor.estimate(deployed, max(priors), self.steps, controller.drift_alarms)

    def _measure_start(self, request: Request, episode: Episode) -> None:
        """On the first episode after the opening, which comes before any learning."""
        state, name = self._state, self._controller.schedule.prior
        if request.purpose not in (Purpose.COLLECT, Purpose.TRIAL) or len(state.progress) != 1 or state.start:
            return
        is_outside = name in self._settings.priors and not self._settings.priors[name].is_trained
        if is_outside and isinstance(candidate := self._learner.candidate(), GaussianPolicy):
            state.start = Start.measure(candidate, name, self._priors[name], episode)
            if state.start.notice:
                self._controller.notices["start"] = state.start.notice

    def _learn(self, show: ShowProgress = silent) -> None:
        while lesson := self._controller.next_updates():
            with self._iteration.timing("mismatch"):
                self._controller.see_overlap(self._learner.reweigh(lesson.hyperparameters))
            if lesson.updates:
                with self._iteration.timing("learning"):
                    losses = self._learner.learn(lesson.updates, lesson.hyperparameters)
                self._iteration.lessons.append((losses, lesson.updates))
                done = self._controller.schedule.updates
                show("Updates", done, max(done, round(self.steps * self._settings.learner.update_ratio)))

    def _restart_if_told(self) -> None:
        if policy_hash := self._controller.take_restart():
            self._learner.restart_from(self._state.policies[policy_hash])

    def _forget_candidates(self) -> None:
        kept = self._controller.policies_in_use | {prior.hash for prior in self._priors.values()}
        self._state.policies = {key: policy for key, policy in self._state.policies.items() if key in kept}

    def _outcome(self, episode: Episode) -> Outcome:
        discount, screen_steps = self._settings.gate.discount, self._controller.plan.screen_steps
        start = replace(episode, transitions=episode.transitions[:screen_steps])
        return Outcome(
            episode.total_reward(discount),
            len(episode),
            episode.cost,
            episode.failed,
            early_return=start.total_reward(discount),
            median_reward=float(np.median(episode.transitions.rewards)) if episode.failed else 0.0,
        )


class Run(BaseRun):
    def __init__(self, settings: RunSettings, max_episode_steps: int, learner: Learner, source: EpisodeSource) -> None:
        controller = Controller(settings, max_episode_steps, prior_hashes(learner))
        require_a_chance(settings, controller.plan)
        super().__init__(
            settings, learner, controller, Sampler(settings.seed, settings.gate.discount, max_episode_steps)
        )
        self._source = source

    def step(self) -> None:
        """One iteration. The first only evaluates the priors and deploys one, so that its row shows the start."""
        if self.done:
            return
        self.require_whole()
        try:
            self._certify() if self.is_certifying else self._iterate()
        except BaseException as error:
            self._state.failure = str(error) or type(error).__name__
            raise

    @property
    def is_certifying(self) -> bool:
        """From `extend` until its gate ends."""
        return not self._controller.done and self._controller.budget > self._settings.budget

    @property
    def episodes_left(self) -> int:
        """In the budget, at full length."""
        return (self._controller.budget - self.steps) // self._controller.plan.episode_steps

    def note(self, subject: str, notice: str) -> None:
        self._controller.notices[subject] = notice

    def extend(self) -> int:
        """After an answer of `better_so_far`: each `step` plays a wave of its gate. Gives the most episodes."""
        if not self.done or self._controller.conclude().answer is not Answer.BETTER_SO_FAR:
            raise InputError("Only a run that has ended with a policy that is better so far has one to certify.")
        return self._controller.extend()

    def require_whole(self) -> None:
        """Going on from half an iteration could drop episodes from a gate, or submit a learner that has diverged."""
        if self._state.failure is not None:
            raise InputError(
                "This run ended in the middle of an iteration, so it can neither go on nor be saved. Restore a "
                f"checkpoint, or start afresh. It was ended by: {self._state.failure}"
            )

    def _iterate(self) -> None:
        controller, start, self._iteration = self._controller, self.steps, Iteration()
        controller.begin_iteration()
        failures = self.limited_failures
        self._play(controller.collect_request)
        if self.limited_failures <= failures:  # otherwise nothing is played until the failure has been saved
            self._play(controller.prior_request)
        if self._state.progress:
            self._restart_if_told()
            self._learn()
            self._gate()
        self._restart_if_told()
        self._offer_trial()
        if self.steps == start:  # the last gate was skipped, which frees the steps that it had kept
            self._play(controller.collect_request)
        self._end_iteration()

    def _certify(self) -> None:
        """One wave, so that the run can be saved after each. The deployed policy plays if the account is short."""
        controller, self._iteration = self._controller, Iteration()
        controller.begin_iteration()
        request = controller.gate_request() or controller.collect_request()
        assert request is not None
        self._play_wave(request)
        if controller.done:
            self._end_iteration()

    def _end_iteration(self) -> None:
        self._forget_candidates()
        self._write_progress(self._audit() if self._state.auditor.plays_episodes else self._estimate())

    def _play(self, next_request: Callable[[], Request | None]) -> None:
        while request := next_request():
            self._play_wave(request)

    def _play_wave(self, request: Request) -> None:
        policy = self._state.policies[request.policy_hash]
        self._take(request, self._episodes(policy, request.purpose, request.episodes, request.max_steps))

    def _gate(self) -> None:
        controller = self._controller
        if controller.wants_candidate:
            candidate = self._freeze(noise=0.0 if controller.wants_no_noise else 1.0)
            asks_critics = self._settings.gate.enabled and self._settings.screen.kind == "critics"
            controller.submit(candidate, self._learner.predicted_gains(self.deployed) if asks_critics else ())
        while not controller.has_played_enough and (request := controller.gate_request()):
            self._play_wave(request)

    def _offer_trial(self) -> None:
        if self._controller.wants_trial:
            self._controller.offer(self._freeze(self._controller.trials.next_noise))

    def _freeze(self, noise: float) -> str:
        """The hash of a copy of the candidate, with that share of its noise."""
        candidate = self._learner.candidate()
        policy = with_noise_scaled(candidate, noise) if noise else without_noise(candidate)
        self._state.policies.setdefault(policy.hash, policy)
        return policy.hash

    def _audit(self) -> float:
        valuation, discount = self._controller.account.valuation, self._settings.gate.discount
        assert valuation is not None

        def measure(policy: Policy, count: int) -> list[float]:
            episodes = self._episodes(policy, Purpose.AUDIT, count, self._controller.plan.episode_steps)
            return [valuation.reported(one.total_reward(discount), len(one), failed=one.failed) for one in episodes]

        era = self._controller.drift_alarms
        return self._state.auditor.audit(self.deployed, self._priors.values(), measure, self.steps, era)

    def _episodes(self, policy: Policy, purpose: Purpose, count: int, max_steps: int) -> list[Episode]:
        with self._iteration.timing("episodes"):
            return self._state.sampler.play(self._source, policy, purpose, count, max_steps)


def prior_hashes(learner: Learner) -> dict[str, str]:
    return {name: prior.hash for name, prior in learner.priors().items()}
