"""The controller of a run whose episodes are played elsewhere, a round at a time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from twbr_rllib.batch.control.account import RoundAccount, RoundTrials
from twbr_rllib.batch.control.gates import GateSize, RoundCertifier
from twbr_rllib.batch.control.priors import RoundPriorEvaluation
from twbr_rllib.control.account import Entry
from twbr_rllib.control.anchor import MovingAnchor
from twbr_rllib.control.budget import make_plan
from twbr_rllib.control.controller import Controller, Decision
from twbr_rllib.control.episodes import Outcome, Request
from twbr_rllib.control.schedule import Schedule, UpdateRequest
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.rows import Verdict
from twbr_rllib.settings.run import RunSettings


@dataclass(frozen=True)
class Certificate:
    """A pass that still stands, and the rounds that it rests on."""

    policy_hash: str
    gate_rounds: tuple[int, ...]
    bar_rounds: tuple[int, ...]  # those whose priors' episodes set its bar
    ratchet: float
    outcomes: tuple[Outcome, ...] = ()  # of its gate


class RoundController(Controller):
    """A round calls `begin_round`; books every episode, the candidate's first; weighs the priors' episodes, the
    deployed policy's, the gate's and the trials'; and settles.

    So a candidate is booked against the floor that covered it, and its bar may use the priors' episodes of its round.
    """

    priors: RoundPriorEvaluation
    certifier: RoundCertifier
    account: RoundAccount

    def __init__(
        self, settings: RunSettings, max_episode_steps: int, prior_hashes: Mapping[str, str], usual_episodes: int
    ) -> None:
        plan = make_plan(settings, max_episode_steps, prior_hashes)
        account = RoundAccount(settings.gate, side_by_side=int(settings.gate.share * usual_episodes))
        priors = RoundPriorEvaluation(settings, plan, prior_hashes)
        super().__init__(priors, RoundCertifier(settings, plan), account, RoundTrials())
        self.round = self.withdrawn_steps = 0
        self.certificates: list[Certificate] = []  # the last is deployed
        self.changed_at_opening = 0  # rounds that were planned in an earlier opening describe another system
        self.is_learning = False
        self.prior_rounds: tuple[int, ...] = ()  # those that hold the priors' episodes
        self._clean_rounds: tuple[int, ...] = ()  # those in which candidates played, since a failure or a change
        self._gate_rounds: tuple[int, ...] = ()
        self._bar_rounds: tuple[int, ...] = ()
        self._credits: dict[tuple[int, ...], float] = {}  # for the priors' first episodes, by their rounds

    @property
    def kept_steps(self) -> int:
        """Those that were not withdrawn."""
        return self.steps - self.withdrawn_steps

    @property
    def steps_left(self) -> int:
        return self.budget - self.kept_steps

    @property
    def has_answer(self) -> bool:
        """Any round may be the last that is run."""
        return True

    @property
    def contenders(self) -> Mapping[str, Sequence[Outcome]]:
        """The policies that have played since the last verdict, or passed it."""
        played: dict[str, Sequence[Outcome]] = {}
        if self.deployed.prior is None:
            played[self.deployed.policy_hash] = self.deployed_outcomes
        if self.trials.policy_hash is not None:
            played[self.trials.policy_hash] = self.trials.probes
        if test := self.certifier.resumable:
            played[test.policy_hash] = test.gate.outcomes
        return played

    @property
    def wants_candidate(self) -> bool:
        return self.is_learning and self.is_warm

    @property
    def wants_trial(self) -> bool:
        return self.settings.gate.trials and self.is_learning and self.can_explore and not self.why_no_candidates

    @property
    def pilot_episodes(self) -> float:
        """The most that candidates may play in the next round. Nothing interrupts a round, so all of them may fail."""
        return math.inf if self._clean_rounds else self.account.failures_left

    def see_candidates(self, *, failed: bool) -> None:
        """They have played in this round, or one of their failures has come to light."""
        self._clean_rounds = () if failed else (*self._clean_rounds, self.round)

    def next_updates(self) -> UpdateRequest | None:
        return self.schedule.next_updates(min(self.kept_steps, self.budget)) if self.is_learning else None

    def begin_round(self, planned: Sequence[Request]) -> None:
        self.round += 1
        counts = [request.episodes for request in planned if request.purpose is Purpose.PRIOR]
        if self.priors.is_blank:
            self.priors.look_first_at(max(self.settings.prior_choice.episodes, min(counts, default=0)))

    def spend(self, outcomes: Sequence[Outcome]) -> None:
        super().spend(outcomes)
        self.certifier.check_ranges(outcomes)

    def book(self, request: Request, outcomes: Sequence[Outcome], *, is_evidence: bool) -> list[Entry]:
        """Every episode that was run is booked, except a prior's first ones, which `settle` credits."""
        self.spend(outcomes)
        are_first = is_evidence and request.prior is not None and self.priors.valuation is None
        if are_first or self.account.valuation is None:
            return []
        return [self.account.book(one, is_a_candidates=request.purpose.is_a_candidates) for one in outcomes]

    def open_gate(self, candidate_hash: str, size: GateSize, *, certifies: bool) -> None:
        """None opens while the priors have set no bar, but its delta is spent."""
        certifier, is_barred = self.certifier, self.priors.opening
        if not (is_barred or certifies):
            certifier.open(candidate_hash, self.reference, size)
        elif not is_barred and (sequel := certifier.sequel(self.reference, candidate_hash)):
            certifier.reopen(sequel, size.max_episodes)
        else:
            certifier.forfeit(size)
        self._gate_rounds, self._bar_rounds = (), self.prior_rounds

    def weigh_prior(self, request: Request, outcomes: Sequence[Outcome]) -> bool:
        self.prior_rounds += (self.round,)
        return super().weigh_prior(request, outcomes)

    def weigh_gate(self, outcomes: Sequence[Outcome]) -> Decision | None:
        """All of the gate's episodes are typical, also those of earlier rounds."""
        assert self.certifier.gate is not None
        self._gate_rounds += (self.round,)
        gate, decision = self.certifier.gate, super().weigh_gate(outcomes)
        self.trials.see(gate.outcomes, has_noise=False)
        return decision

    def deploy(self, passed: Decision) -> None:
        super().deploy(passed)
        rounds, ratchet = (self._gate_rounds, self._bar_rounds), self.certifier.ratchet
        # The gates table knows a policy by its last pass, so an earlier one must not stand in for that.
        self.certificates = [each for each in self.certificates if each.policy_hash != passed.policy_hash]
        self.certificates.append(Certificate(passed.policy_hash, *rounds, ratchet, tuple(passed.outcomes)))

    def deploy_prior(self) -> None:
        self.certificates = []
        super().deploy_prior()

    def restart_learning(self) -> None:
        """Once a round. Its episodes stay typical, so that the next candidate has trials before it has a gate."""
        if self.restart is None:
            self.schedule.set_back()
        self.restart, self.trials.policy_hash = self.anchor.policy_hash or self.deployed.policy_hash, None

    def choose_prior(self) -> None:
        """Only the first choice sends the candidate back to the prior."""
        restart, was_opening = self.restart, self.priors.opening
        super().choose_prior()
        if was_opening:
            self.restart, self.is_learning = restart if self.is_learning else self.deployed.policy_hash, True

    def start_over(self) -> None:
        self.certifier.break_off(self.steps)
        self.prior_rounds = self._clean_rounds = ()
        super().start_over()
        self.changed_at_opening, self.account.has_target_changed = self.priors.openings, True

    def settle(self) -> None:
        """Only while no round is out, since its plan rests on the balance and the floor."""
        account, priors = self.account, self.priors
        account.pay()
        if priors.valuation is not None:
            account.revalue(priors.valuation, priors.choice.floor)
            before = account.balance
            account.credit(priors.take_first_episodes())
            if account.balance > before:
                self._credits[self.prior_rounds] = account.balance - before
        super().settle()

    def declare_change(self) -> None:
        self.start_over()
        self.notices[f"drift {self.drift_alarms}"] = (
            f"The system was declared changed after round {self.round}, so earlier passes have lapsed. The priors are "
            "measured again, and candidates must pass again."
        )

    def withdraw(self, steps: int, rounds: set[int], prior_rounds: set[int]) -> list[str]:
        """Of that many steps, from `rounds`, with priors' episodes in `prior_rounds`. Gives the policies that lapse."""

        def lapses(gate_rounds: Sequence[int], bar_rounds: Sequence[int]) -> bool:
            return bool(rounds.intersection(gate_rounds) or prior_rounds.intersection(bar_rounds))

        lapsed = [each for each in self.certificates if lapses(each.gate_rounds, each.bar_rounds)]
        self.certificates = [each for each in self.certificates if each not in lapsed]
        self._clean_rounds = tuple(each for each in self._clean_rounds if each not in rounds)
        self.certifier.ratchet = max((each.ratchet for each in self.certificates), default=-math.inf)
        if lapses(self._gate_rounds, self._bar_rounds):
            self.certifier.break_off(self.steps)
        self.account.owed += sum(self._credits.pop(each) for each in list(self._credits) if prior_rounds & set(each))
        if prior_rounds.intersection(self.prior_rounds):
            self.priors.start_over(self.steps)
            self.prior_rounds = ()
        if self.certificates:
            super().deploy(Decision(Verdict.PASS, self.certificates[-1].policy_hash, self.certificates[-1].outcomes))
        else:
            self.deploy_prior()
        if self.watch is not None:
            self.watch.forget()
        self._learn_again(steps)
        return [each.policy_hash for each in lapsed]

    def _learn_again(self, withdrawn_steps: int) -> None:
        old, self.schedule = self.schedule, Schedule(self.settings, self.schedule.prior)
        self.schedule.anchor, self.schedule.failure_reward = old.anchor, old.failure_reward
        self.trials.forget()
        self.anchor = MovingAnchor()
        self.withdrawn_steps += withdrawn_steps
        self.is_learning &= self.kept_steps > 0
        self.restart = self.priors.hashes[old.prior] if self.is_learning else None
