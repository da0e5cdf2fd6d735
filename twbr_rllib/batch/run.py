"""A run that waits for its episodes: it plans a round, and goes on when the round's logs come back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from twbr_rllib.batch.control.controller import RoundController
from twbr_rllib.batch.control.planner import Planner, RoundPlan
from twbr_rllib.control.episodes import Outcome, Request, highest_cost
from twbr_rllib.loop.audit import Auditor
from twbr_rllib.loop.protocols import Learner
from twbr_rllib.loop.run import BaseRun, prior_hashes
from twbr_rllib.loop.sampler import Sampler
from twbr_rllib.loop.state import Iteration
from twbr_rllib.policies.base import Policy
from twbr_rllib.records.episodes import Episode, Purpose
from twbr_rllib.records.messages import ShowProgress
from twbr_rllib.records.rows import GateRow, RunSummary, Verdict
from twbr_rllib.settings.run import RunSettings


@dataclass(frozen=True, eq=False)
class LoggedEpisode(Episode):
    aborted: bool = False  # it stops early, though the task had not ended
    lacks_last: bool = False  # the observation after its last step was not logged


@dataclass(frozen=True)
class Logs:
    """What came back for one request."""

    episodes: Sequence[LoggedEpisode]
    is_whole: bool  # none is missing, and none was replaced by another attempt
    withdrawn: Sequence[LoggedEpisode] = ()  # while the round was open, and never uploaded again


@dataclass(frozen=True)
class RoundResult:
    decision: GateRow | None
    failures: int
    candidate_failures: int  # among those
    is_stopped: bool  # they are as many as the plan said to stop at


@dataclass
class LoggedEpisodes(Sampler):
    """Keeps the rows of episodes that were played elsewhere."""

    gains: dict[int, float] = field(default_factory=dict)  # what each added to the balance, by seed

    def note(self, episode: Episode, purpose: Purpose, *, counts: bool) -> None:
        self.steps[purpose] += len(episode)
        self.rows.append(replace(self.row(episode, purpose, self.max_episode_steps), cut_short=not counts))


class RoundRun(BaseRun[RoundController]):
    def __init__(self, settings: RunSettings, max_episode_steps: int, learner: Learner, usual_episodes: int) -> None:
        controller = RoundController(settings, max_episode_steps, prior_hashes(learner), usual_episodes)
        super().__init__(
            settings, learner, controller, LoggedEpisodes(settings.seed, settings.gate.discount, max_episode_steps)
        )
        self._usual_episodes = usual_episodes
        self._step_rewards = (0.0, 0.0)  # the lowest and highest in the logs at hand

    @property
    def planner(self) -> Planner:
        return Planner(self.settings, self.controller, prior_hashes(self._learner), self._usual_episodes)

    def summary(self) -> RunSummary:
        """A candidate's failure stays on the record when its upload is withdrawn."""
        summary = super().summary()
        failures, of_candidates = summary.failures or 0, summary.candidate_failures or 0
        withdrawn = max(self.controller.account.failures - of_candidates, 0)
        return replace(summary, failures=failures + withdrawn, candidate_failures=of_candidates + withdrawn)

    def finish_round(
        self, plan: RoundPlan, logs: Sequence[Logs], policies: Mapping[str, Policy], show: ShowProgress
    ) -> RoundResult:
        """One iteration, from the logs of each of the plan's requests."""
        controller, self._iteration = self.controller, Iteration()
        self.state.policies |= policies
        episodes = [one for each in logs for one in each.episodes]
        parts = list(zip(plan.requests, logs, strict=True))
        self._see_rewards(episodes)
        controller.begin_round(plan.requests)
        gaps = {request.prior for request, played in parts if request.prior is not None and not played.is_whole}
        result = self._book_round(plan, parts, gaps)
        has_tried = any(request.purpose.is_a_candidates and played.episodes for request, played in parts)
        if result.candidate_failures or (has_tried and not plan.predates_a_change(controller)):
            controller.see_candidates(failed=result.candidate_failures > 0)
        for request, played in parts:
            if not request.purpose.is_a_candidates and self._is_evidence(plan, request, played, gaps):
                self._weigh(request, self._outcomes(played.episodes))
        earlier = list(controller.certifier.decisions)
        if has_tried:
            controller.trials.forget()
        self._weigh_candidates(plan, parts, is_stopped=result.is_stopped)
        if controller.restart is None and not plan.has_lost_its_bar(controller):  # so no candidate was harmful
            for request, played in parts:
                if request.prior is None and played.episodes:
                    controller.move_anchor(request.policy_hash, self._outcomes(played.episodes))
        if gaps and not plan.has_lost_its_bar(controller):
            controller.priors.bridge_gap()
        controller.settle()
        if plan.predates_a_change(controller):
            controller.last_alarm = self.steps
            self._learner.forget_target()
            episodes = []
        self._go_on(episodes if controller.kept_steps <= self.settings.budget else [], show)  # past it, none learns
        decisions = (row for row in controller.certifier.decisions[-1:] if not any(row is old for old in earlier))
        return replace(result, decision=next(decisions, None))

    def declare_change(self, show: ShowProgress) -> None:
        """Between rounds. An open round takes `controller.declare_change` before it is finished."""
        self._iteration = Iteration()
        self.controller.declare_change()
        self._learner.forget_target()
        self._go_on([], show)

    def take_late(self, plan: RoundPlan, request: Request, episode: LoggedEpisode, *, was_booked: bool) -> None:
        """Of a round that is over. The next round learns from it."""
        self._see_rewards([episode])
        failures = self.controller.account.failures
        if was_booked:
            self._log.note(episode, request.purpose, counts=False)
            self.controller.spend(self._outcomes([episode]))
        else:
            self._book(request, [episode], counts=False)
        if self.controller.account.failures > failures:
            self.controller.see_candidates(failed=True)
        if not plan.predates_a_change(self.controller):
            self.observe(episode)

    def withdraw(
        self, episodes: Sequence[Episode], rounds: set[int], prior_rounds: set[int], earlier: Mapping[str, Policy]
    ) -> list[str]:
        """Gives the policies whose certificates lapse. One of the `earlier` may be deployed again."""
        seeds, sampler = {episode.seed for episode in episodes}, self._log
        gains = [(row.purpose, sampler.gains.pop(row.seed, 0.0)) for row in sampler.rows if row.seed in seeds]
        self.controller.account.take_back(
            of_candidates=[gain for purpose, gain in gains if purpose.is_a_candidates],
            of_others=[gain for purpose, gain in gains if not purpose.is_a_candidates],
        )
        sampler.rows = [row for row in sampler.rows if row.seed not in seeds]
        self.state.policies |= earlier
        if not any(row.policy_hash in prior_hashes(self._learner).values() for row in sampler.rows):
            self.state.auditor = Auditor(self.settings)  # its estimates rested on those rows
        return self.controller.withdraw(sum(map(len, episodes)), rounds, prior_rounds)

    def learn_again(
        self, learner: Learner, kept: Sequence[tuple[RoundPlan, LoggedEpisode]], show: ShowProgress
    ) -> None:
        """After a withdrawal: a new learner meets only the episodes that remain, of the system as it is now."""
        self._learner, self._iteration = learner, Iteration()
        episodes = [episode for plan, episode in kept if not plan.predates_a_change(self.controller)]
        within_budget = int(np.sum(np.cumsum([len(episode) for episode in episodes]) <= self.settings.budget))
        self._go_on(episodes[:within_budget], show)

    @property
    def _log(self) -> LoggedEpisodes:
        assert isinstance(self.state.sampler, LoggedEpisodes)
        return self.state.sampler

    def _is_evidence(self, plan: RoundPlan, request: Request, played: Logs, gaps: set[str]) -> bool:
        """Episodes that may have been picked by their returns are booked and learned from, and enter no bound."""
        if plan.has_lost_its_bar(self.controller):
            return False
        if request.purpose is Purpose.GATE:
            return not plan.is_void(self.controller)
        return request.purpose is Purpose.TRIAL or (played.is_whole and request.prior not in gaps)

    def _book_round(self, plan: RoundPlan, parts: Sequence[tuple[Request, Logs]], gaps: set[str]) -> RoundResult:
        """What the account had covered comes first, so that no other policy's loss can leave it overdrawn."""
        account, chosen = self.controller.account, self.controller.schedule.prior
        failures, first = account.failures, len(self._log.rows)

        def turn(part: tuple[Request, Logs]) -> tuple[bool, bool]:
            request = part[0]
            return not request.purpose.is_a_candidates, request.prior in (None, chosen)

        for request, played in sorted(parts, key=turn):
            self._book(request, played.episodes, counts=self._is_evidence(plan, request, played, gaps))
        for request, played in parts:
            if request.purpose.is_a_candidates and account.valuation is not None:
                for outcome in self._outcomes(played.withdrawn):
                    account.charge(outcome)
        failures = account.failures - failures
        others = sum(row.failed for row in self._log.rows[first:] if not row.purpose.is_a_candidates)
        stop_after = plan.stakes.stop_after if plan.stakes else None
        return RoundResult(None, failures + others, failures, stop_after is not None and failures >= stop_after)

    def _book(self, request: Request, episodes: Sequence[LoggedEpisode], *, counts: bool) -> None:
        controller, sampler = self.controller, self._log
        for episode in episodes:
            sampler.note(episode, request.purpose, counts=counts)
        entries = controller.book(request, self._outcomes(episodes), is_evidence=counts)
        sampler.enter(entries, is_gated=True)
        for episode, entry in zip(episodes, entries, strict=False):
            sampler.gains[episode.seed] = entry.counted_return - controller.account.floor

    def _weigh(self, request: Request, outcomes: Sequence[Outcome]) -> None:
        """A prior's episodes, or the deployed policy's."""
        controller = self.controller
        if controller.weigh_drift(request, outcomes, is_due=request.purpose is Purpose.COLLECT):
            controller.start_over()
        elif request.prior is None:
            if controller.weigh_deployed(outcomes):
                controller.deploy_prior()
        elif controller.weigh_prior(request, outcomes):
            controller.choose_prior()

    def _weigh_candidates(self, plan: RoundPlan, parts: Sequence[tuple[Request, Logs]], *, is_stopped: bool) -> None:
        controller = self.controller
        if plan.gate is not None:
            excused = (Purpose.TRIAL,) if is_stopped else ()
            is_whole = all(played.is_whole or request.purpose in excused for request, played in parts)
            self._judge(plan, parts[-1][1], is_whole=is_whole, is_stopped=is_stopped)
        trials = [(request.policy_hash, played) for request, played in parts if request.purpose is Purpose.TRIAL]
        if trials and not (controller.priors.opening or plan.has_lost_its_bar(controller)):
            probes = trials.pop()[1].episodes if plan.probe else ()
            noisy = trials[0][1].episodes if trials else ()
            if probes:
                controller.trials.policy_hash = plan.probe
            if controller.weigh_trials(self._outcomes(noisy), self._outcomes(probes)):
                controller.restart_learning()

    def _judge(self, plan: RoundPlan, played: Logs, *, is_whole: bool, is_stopped: bool) -> None:
        controller, certifier, request = self.controller, self.controller.certifier, plan.requests[-1]
        assert plan.gate is not None
        if plan.goes_on:
            certifier.go_on(plan.gate.max_episodes)
        else:
            controller.open_gate(request.policy_hash, plan.gate, certifies=plan.certifies)
        if (gate := certifier.gate) is None:
            return
        gate.is_spoiled, gate.is_stopped = not is_whole, is_stopped and not played.is_whole
        if not played.episodes:
            certifier.break_off(self.steps)
        elif decision := controller.weigh_gate(self._outcomes(played.episodes)):
            if decision.verdict is Verdict.PASS:
                controller.deploy(decision)
            elif decision.verdict is Verdict.HARMFUL:
                controller.roll_back(decision)

    def _go_on(self, episodes: Sequence[LoggedEpisode], show: ShowProgress) -> None:
        """Updates that are owed wait for new rows, since the learner may have none."""
        for episode in episodes:
            self.observe(episode)
        self._restart_if_told()
        self.state.forget_candidates(self.priors)
        if episodes:
            self._learn(self.controller.next_updates, show)
        if self.steps:
            self.state.write_progress(self._iteration, self.state.estimate_return(self.priors))

    def observe(self, episode: Episode) -> None:
        rows = episode.transitions
        if isinstance(episode, LoggedEpisode) and episode.lacks_last and not rows.terminations[-1]:
            rows = replace(rows[:-1], truncations=rows.truncations[1:])
        if len(rows):
            super().observe(replace(episode, transitions=rows))

    def _see_rewards(self, episodes: Sequence[Episode]) -> None:
        """0 is among them, since an episode might have ended."""
        rewards = np.concatenate([[0.0], *(episode.transitions.rewards for episode in episodes)])
        self._step_rewards = float(rewards.min()), float(rewards.max())

    def _outcomes(self, episodes: Sequence[LoggedEpisode]) -> list[Outcome]:
        return [self._abort(episode) if episode.aborted else self._outcome(episode) for episode in episodes]

    def _abort(self, episode: LoggedEpisode) -> Outcome:
        """A total loss. Only a prior's is valued by its rewards, since the failure return is derived from those."""
        outcome, gate, valuation = self._outcome(episode), self.settings.gate, self.controller.valuation
        unplayed = float(np.sum(gate.discount ** np.arange(len(episode), self.controller.plan.episode_steps)))
        worst, best = (outcome.episode_return + unplayed * each for each in self._step_rewards)
        if valuation is not None and episode.policy_hash not in prior_hashes(self._learner).values():
            worst = valuation.failure_return
        worst, best = gate.return_range or (worst, best)
        cost = outcome.cost if (highest := highest_cost(gate)) is None else highest
        return Outcome(worst, outcome.length, cost, failed=True, best_return=best)
