"""A run that waits for its episodes: it plans a round, and goes on when the round's logs come back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from twbr_rllib.control.messages import Outcome, Request
from twbr_rllib.control.round_plan import Planner, RoundPlan
from twbr_rllib.control.round_survey import Abort
from twbr_rllib.control.rounds import RoundController
from twbr_rllib.loop.player import Player
from twbr_rllib.loop.protocols import Learner
from twbr_rllib.loop.report import Iteration, progress_row
from twbr_rllib.loop.run import BaseRun, prior_hashes
from twbr_rllib.policies.base import Policy
from twbr_rllib.records.episodes import Episode, Purpose
from twbr_rllib.records.progress import ShowProgress
from twbr_rllib.records.rows import GateRow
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


class Scribe(Player):
    """Keeps the rows of episodes that were played elsewhere."""

    def enter(self, episode: Episode, purpose: Purpose, outcome: Outcome, *, counts: bool) -> None:
        self.steps[purpose] += len(episode)
        row = self._row(episode, purpose, self.max_episode_steps)
        self.rows.append(replace(row, episode_return=outcome.episode_return, cut_short=not counts))


class RoundRun(BaseRun):
    def __init__(self, settings: RunSettings, max_episode_steps: int, learner: Learner) -> None:
        controller = RoundController(settings, max_episode_steps, prior_hashes(learner))
        super().__init__(
            settings, learner, controller, Scribe(settings.seed, settings.gate.discount, max_episode_steps)
        )
        self._step_rewards = (0.0, 0.0)  # the lowest and highest in the logs at hand

    @property
    def controller(self) -> RoundController:
        assert isinstance(self._controller, RoundController)
        return self._controller

    def planner(self, usual_episodes: int) -> Planner:
        return Planner(self._settings, self.controller, prior_hashes(self._learner), usual_episodes)

    def finish_round(
        self, plan: RoundPlan, logs: Sequence[Logs], policies: Mapping[str, Policy], show: ShowProgress
    ) -> GateRow | None:
        """One iteration, from the logs of each of the plan's requests. Gives the decision, if it brings one."""
        controller, self._iteration = self.controller, Iteration()
        decided = len(controller.certifier.decisions)
        self._state.policies |= policies
        self._see_rewards([episode for each in logs for episode in each.episodes])
        parts, stands = list(zip(plan.requests, logs, strict=True)), not plan.has_lost_its_bar(controller)
        gaps = {request.prior for request, played in parts if request.prior is not None and not played.is_whole}
        controller.begin_round(plan.requests)
        for request, played in parts:
            if request.purpose is Purpose.GATE:
                self._judge(plan, played.episodes, is_whole=all(each.is_whole for each in logs))
            else:
                self._enter(request, played.episodes, counts=stands and played.is_whole and request.prior not in gaps)
        if gaps and not plan.has_lost_its_bar(controller):
            controller.survey.bridge_gap()
        self._go_on(show)
        return next(iter(controller.certifier.decisions[decided:]), None)

    def declare_change(self, show: ShowProgress) -> None:
        """Between rounds. An open round takes `controller.declare_change` before it is finished."""
        self._iteration = Iteration()
        self.controller.declare_change()
        self._go_on(show)

    def take_late(self, purpose: Purpose, episodes: Sequence[LoggedEpisode]) -> None:
        """Of a round that is over. The next round learns from them."""
        self._see_rewards(episodes)
        self._enter(Request(purpose, "", len(episodes), 0), episodes, counts=False)

    def withdraw(
        self, episodes: Sequence[Episode], rounds: set[int], prior_rounds: set[int], earlier: Mapping[str, Policy]
    ) -> list[str]:
        """Gives the policies whose certificates lapse. One of the `earlier` may be deployed again."""
        seeds, player = {episode.seed for episode in episodes}, self._state.player
        player.rows = [row for row in player.rows if row.seed not in seeds]
        self._state.policies |= earlier
        return self.controller.withdraw(sum(map(len, episodes)), rounds, prior_rounds)

    def learn_again(self, learner: Learner, episodes: Sequence[LoggedEpisode], show: ShowProgress) -> None:
        """After a withdrawal: a new learner meets only the episodes that remain."""
        self._learner, self._iteration = learner, Iteration()
        for episode in episodes:
            self._observe(episode)
        self._go_on(show)

    def _judge(self, plan: RoundPlan, episodes: Sequence[LoggedEpisode], *, is_whole: bool) -> None:
        controller, request = self.controller, plan.requests[-1]
        assert plan.gate is not None
        if not plan.goes_on:
            controller.open_gate(request.policy_hash, plan.gate)
        if not is_whole:
            controller.spoil_gate()
        if not episodes:
            controller.certifier.break_off(self.steps)
        self._enter(request, episodes, counts=controller.certifier.gate is not None)

    def _enter(self, request: Request, episodes: Sequence[LoggedEpisode], *, counts: bool) -> None:
        outcomes, scribe = [self._outcome(episode) for episode in episodes], self._state.player
        assert isinstance(scribe, Scribe)
        for episode, outcome in zip(episodes, outcomes, strict=True):
            scribe.enter(episode, request.purpose, outcome, counts=counts)
        if counts:
            self._take(request, episodes)
        else:
            for episode in episodes:
                self._observe(episode)
            self.controller.set_aside(outcomes)

    def _go_on(self, show: ShowProgress) -> None:
        self._restart_if_told()
        self._forget_candidate()
        self._learn(show)
        if self.steps:
            self._state.progress.append(progress_row(self.controller, self._iteration, None))

    def _observe(self, episode: Episode) -> None:
        rows = episode.transitions
        if isinstance(episode, LoggedEpisode) and episode.lacks_last and not rows.terminations[-1]:
            rows = replace(rows[:-1], truncations=rows.truncations[1:])
        if len(rows):
            self._learner.observe(rows)

    def _see_rewards(self, episodes: Sequence[Episode]) -> None:
        """0 is among them, since an episode might have ended."""
        rewards = np.concatenate([[0.0], *(episode.transitions.rewards for episode in episodes)])
        self._step_rewards = float(rewards.min()), float(rewards.max())

    def _outcome(self, episode: Episode) -> Outcome:
        outcome, gate = super()._outcome(episode), self._settings.gate
        if not (isinstance(episode, LoggedEpisode) and episode.aborted):
            return outcome
        unplayed = float(np.sum(gate.discount ** np.arange(len(episode), self.controller.plan.episode_steps)))
        worst, best = gate.return_range or (outcome.episode_return + unplayed * each for each in self._step_rewards)
        cost = gate.cost_range[1] if gate.cost_range and outcome.cost is not None else outcome.cost
        return Abort(worst, outcome.length, cost, failed=True, best_return=best)
