"""The controller of a run whose episodes are played elsewhere, a round at a time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from twbr_rllib.control.controller import Controller, Deployment
from twbr_rllib.control.messages import Lesson, Outcome, Request
from twbr_rllib.control.round_gates import GateSize, RoundCertifier
from twbr_rllib.control.round_survey import Abort, RoundSurvey
from twbr_rllib.control.schedule import Schedule
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.rows import GateRow, Verdict
from twbr_rllib.settings.run import RunSettings


@dataclass(frozen=True)
class Certificate:
    """A pass that still stands, and the rounds that it rests on."""

    policy_hash: str
    gate_rounds: tuple[int, ...]
    bar_rounds: tuple[int, ...]  # those whose priors' episodes set its bar
    ratchet: float


class RoundController(Controller):
    """A round calls `begin_round`, and then `record`s the priors' episodes, the deployed policy's and the candidate's.

    So a candidate's bar may use the priors' episodes of its own round: their bounds hold at every look.
    """

    survey: RoundSurvey
    certifier: RoundCertifier

    def __init__(self, settings: RunSettings, max_episode_steps: int, prior_hashes: Mapping[str, str]) -> None:
        super().__init__(settings, max_episode_steps, prior_hashes)
        self.survey = RoundSurvey(settings, self.plan, prior_hashes)
        self.certifier = RoundCertifier(settings, self.plan, self.notices)
        self.notices.clear()  # they speak of a calendar in steps
        self.round = 0
        self.certificates: list[Certificate] = []  # the last is deployed
        self._withdrawn_steps = 0
        self._is_learning = False
        self._survey_rounds: tuple[int, ...] = ()
        self._gate_rounds: tuple[int, ...] = ()
        self._bar_rounds: tuple[int, ...] = ()

    @property
    def kept_steps(self) -> int:
        """Those that were not withdrawn."""
        return self.steps - self._withdrawn_steps

    @property
    def wants_candidate(self) -> bool:
        return self._is_learning and self.schedule.updates > self._settings.learner.critic_warmup

    def take_lesson(self) -> Lesson | None:
        return self.schedule.take_lesson(self.kept_steps) if self._is_learning else None

    def begin_round(self, planned: Sequence[Request]) -> None:
        self.round += 1
        counts = [request.episodes for request in planned if request.purpose is Purpose.PRIOR]
        if self.survey.is_blank:
            self.survey.look_first_at(max(self._settings.prior_choice.episodes, min(counts, default=0)))

    def open_gate(self, candidate_hash: str, size: GateSize) -> None:
        """None opens while the priors have set no bar, but its delta is spent."""
        self.certifier.calendar.size = size
        if self.survey.opening:
            self.certifier.skip(self.steps)
        else:
            self.submit(candidate_hash)
            self._gate_rounds, self._bar_rounds = (), self._survey_rounds

    def spoil_gate(self) -> None:
        if self.certifier.gate is not None:
            self.certifier.gate.is_spoiled = True

    def record(self, request: Request, outcomes: Sequence[Outcome]) -> None:
        if request.purpose is Purpose.GATE:
            self._gate_rounds += (self.round,)
            self.certifier.played += len(outcomes)
            if not self.bounds_aborts and any(isinstance(outcome, Abort) for outcome in outcomes):
                self.spoil_gate()
        elif request.prior is not None:
            self._survey_rounds += (self.round,)
        super().record(request, outcomes)

    def set_aside(self, outcomes: Sequence[Outcome]) -> None:
        """Episodes that may have been picked by their returns. They are learned from, and enter no bound."""
        self.steps += sum(outcome.length for outcome in outcomes)
        self._episodes += len(outcomes)
        self.certifier.check_ranges(outcomes)

    @property
    def bounds_aborts(self) -> bool:
        """Whether the worst that an aborted episode could have come to is known."""
        gate = self._settings.gate
        return gate.return_range is not None and (gate.max_cost is None or gate.cost_range is not None)

    def declare_change(self) -> None:
        self._start_over()
        self.notices[f"drift {self.drift_alarms}"] = (
            f"The system was declared changed after round {self.round}, so earlier certificates have lapsed. The "
            "priors are measured again, and candidates must pass again."
        )

    def withdraw(self, steps: int, rounds: set[int], prior_rounds: set[int]) -> list[str]:
        """Of that many steps, from `rounds`, with priors' episodes in `prior_rounds`. Gives the policies that lapse."""

        def lapses(gate_rounds: Sequence[int], bar_rounds: Sequence[int]) -> bool:
            return bool(rounds.intersection(gate_rounds) or prior_rounds.intersection(bar_rounds))

        lapsed = [each for each in self.certificates if lapses(each.gate_rounds, each.bar_rounds)]
        self.certificates = [each for each in self.certificates if each not in lapsed]
        self.certifier.ratchet = max((each.ratchet for each in self.certificates), default=-math.inf)
        if lapses(self._gate_rounds, self._bar_rounds):
            self.certifier.break_off(self.steps)
        if prior_rounds.intersection(self._survey_rounds):
            self.survey.start_over(self.steps)
            self._survey_rounds = ()
        if self.certificates:
            self.deployed = Deployment(self.certificates[-1].policy_hash)
        else:
            self._deploy_prior()
        self._learn_again(steps)
        return [each.policy_hash for each in lapsed]

    def _learn_again(self, withdrawn_steps: int) -> None:
        prior, anchor = self.schedule.prior, self.schedule.anchor
        self.schedule = Schedule(self._settings, prior)
        self.schedule.anchor = anchor
        self._withdrawn_steps += withdrawn_steps
        self._is_learning &= self.kept_steps > 0
        self._restart = self._prior_hashes[prior] if self._is_learning else None

    def _follow(self, decision: GateRow) -> None:
        super()._follow(decision)
        if decision.verdict is Verdict.PASS:
            rounds = self._gate_rounds, self._bar_rounds
            self.certificates.append(Certificate(decision.policy_hash, *rounds, self.certifier.ratchet))

    def _finish_opening(self) -> None:
        """Only the first sends the candidate back to the prior."""
        restart = self._restart
        super()._finish_opening()
        self._restart, self._is_learning = restart if self._is_learning else self.deployed.policy_hash, True

    def _start_over(self) -> None:
        self.certifier.break_off(self.steps)
        self._survey_rounds = ()
        super()._start_over()

    def _deploy_prior(self) -> None:
        self.certificates = []
        super()._deploy_prior()
