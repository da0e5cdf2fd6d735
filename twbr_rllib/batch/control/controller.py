"""The controller of a run whose episodes are played elsewhere, a round at a time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from twbr_rllib.batch.control.account import RoundAccount
from twbr_rllib.batch.control.gates import GateSize, RoundCertifier
from twbr_rllib.batch.control.priors import RoundPriorEvaluation
from twbr_rllib.batch.control.trials import RoundTrials
from twbr_rllib.control.account import Entry
from twbr_rllib.control.certifier import Test
from twbr_rllib.control.controller import Controller
from twbr_rllib.control.messages import Outcome, Request, UpdateRequest
from twbr_rllib.control.schedule import Schedule
from twbr_rllib.control.valuation import Valuation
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
    outcomes: tuple[Outcome, ...] = ()  # of its gate


class RoundController(Controller):
    """A round calls `begin_round`; books every episode, the candidate's first; weighs the priors' episodes, the
    deployed policy's, the gate's and the trials'; and settles.

    So a candidate is booked against the floor that covered it, and its bar may use the priors' episodes of its round.
    """

    prior_evaluation: RoundPriorEvaluation
    certifier: RoundCertifier
    account: RoundAccount
    trials: RoundTrials
    _clean_rounds: tuple[int, ...] = ()  # those in which candidates played, since their last failure or a change

    def __init__(
        self, settings: RunSettings, max_episode_steps: int, prior_hashes: Mapping[str, str], usual_episodes: int
    ) -> None:
        super().__init__(settings, max_episode_steps, prior_hashes)
        self.prior_evaluation = RoundPriorEvaluation(settings, self.plan, prior_hashes)
        self.certifier = RoundCertifier(settings, self.plan, self.notices)
        self.account = RoundAccount(settings.gate, side_by_side=int(settings.gate.share * usual_episodes))
        self.trials = RoundTrials()
        self.round = 0
        self.certificates: list[Certificate] = []  # the last is deployed
        self.changed_at_opening = 0  # rounds that were planned in an earlier opening describe another system
        self._withdrawn_steps = 0
        self._is_learning = False
        self._survey_rounds: tuple[int, ...] = ()
        self._gate_rounds: tuple[int, ...] = ()
        self._bar_rounds: tuple[int, ...] = ()
        self._credits: dict[tuple[int, ...], float] = {}  # for the priors' first episodes, by their rounds

    def take_over_rounds(self, withdrawn_steps: int, survey_rounds: tuple[int, ...], *, is_learning: bool) -> None:
        """From the controller of an earlier release, beside `take_over`."""
        self._withdrawn_steps, self._survey_rounds, self._is_learning = withdrawn_steps, survey_rounds, is_learning

    @property
    def kept_steps(self) -> int:
        """Those that were not withdrawn."""
        return self.steps - self._withdrawn_steps

    @property
    def is_over(self) -> bool:
        """Any round may be the last that is run."""
        return True

    @property
    def valuation(self) -> Valuation | None:
        """While the priors are measured again, the old one."""
        return self.prior_evaluation.valuation or self.account.valuation

    @property
    def wants_candidate(self) -> bool:
        return self._is_learning and self._is_warm

    @property
    def wants_trial(self) -> bool:
        return self._settings.gate.trials and self._is_learning and self._can_explore and not self.why_no_candidates

    @property
    def pilot_episodes(self) -> float:
        """The most that candidates may play in the next round. Nothing interrupts a round, so all of them may fail."""
        return math.inf if self._clean_rounds else self.account.failures_left

    def see_candidates(self, *, failed: bool) -> None:
        """They have played in this round, or one of their failures has come to light."""
        self._clean_rounds = () if failed else (*self._clean_rounds, self.round)

    def next_updates(self) -> UpdateRequest | None:
        return self.schedule.next_updates(min(self.kept_steps, self.budget)) if self._is_learning else None

    def begin_round(self, planned: Sequence[Request]) -> None:
        self.round += 1
        counts = [request.episodes for request in planned if request.purpose is Purpose.PRIOR]
        if self.prior_evaluation.is_blank:
            self.prior_evaluation.look_first_at(max(self._settings.prior_choice.episodes, min(counts, default=0)))

    def spend(self, outcomes: Sequence[Outcome]) -> None:
        """The steps of episodes that the account does not book."""
        self.steps += sum(outcome.length for outcome in outcomes)
        self._episodes += len(outcomes)
        self.certifier.check_ranges(outcomes)

    def book_logged(self, request: Request, outcomes: Sequence[Outcome], *, is_evidence: bool) -> list[Entry]:
        """Every episode that was run is booked, except a prior's first ones, which `settle` credits."""
        self.spend(outcomes)
        are_first = is_evidence and request.prior is not None and self.prior_evaluation.valuation is None
        if are_first or self.account.valuation is None:
            return []
        return [self.account.book(one, is_a_candidates=request.purpose.is_a_candidates) for one in outcomes]

    def open_gate(self, candidate_hash: str, size: GateSize, *, certifies: bool) -> None:
        """None opens while the priors have set no bar, but its delta is spent."""
        certifier, is_barred = self.certifier, self.prior_evaluation.opening
        if not (is_barred or certifies):
            certifier.open(candidate_hash, self.reference, size)
        elif not is_barred and (sequel := certifier.sequel(self.reference, candidate_hash)):
            certifier.reopen(sequel, size.max_episodes)
        else:
            certifier.forfeit(size)
        self._gate_rounds, self._bar_rounds = (), self._survey_rounds

    def weigh(self, request: Request, outcomes: Sequence[Outcome]) -> None:
        """Trials take `weigh_trials`."""
        if request.purpose is Purpose.GATE:
            self._gate_rounds += (self.round,)
        elif request.prior is not None:
            self._survey_rounds += (self.round,)
        super().weigh(request, outcomes)

    def weigh_trials(self, noisy: Sequence[Outcome], probe_hash: str | None, probes: Sequence[Outcome]) -> None:
        """Probes are by the policy that a gate would have tested."""
        trials, account, choice = self.trials, self.account, self.prior_evaluation.choice
        noisy, probes = self._counted(noisy), self._counted(probes)
        trials.see(noisy, has_noise=True)
        if probes:
            trials.see(probes, has_noise=False)
            trials.policy_hash = probe_hash
        if noisy and account.total_loss:
            trials.adapt_noise((account.floor - fmean(one.episode_return for one in noisy)) / account.total_loss)
        if any(one.failed for one in (*noisy, *probes)) and not choice.yardstick.fails_routinely:
            self._roll_back()

    def settle(self) -> None:
        """Only while no round is out, since its plan rests on the balance and the floor."""
        account, prior_evaluation = self.account, self.prior_evaluation
        account.pay()
        if prior_evaluation.valuation is not None:
            account.revalue(prior_evaluation.valuation, prior_evaluation.choice.floor)
            before = account.balance
            account.credit(prior_evaluation.take_first_episodes())
            if account.balance > before:
                self._credits[self._survey_rounds] = account.balance - before
        super().settle()

    def better_so_far(self) -> tuple[Test, int]:
        """The test that would certify the policy of that answer, and the episodes that it still needs."""
        sequel = self._sequel()
        assert sequel is not None
        return sequel[0], sequel[2]

    def declare_change(self) -> None:
        self._start_over()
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
        if prior_rounds.intersection(self._survey_rounds):
            self.prior_evaluation.start_over(self.steps)
            self._survey_rounds = ()
        if self.certificates:
            self._deploy_candidate(self.certificates[-1].policy_hash, self.certificates[-1].outcomes)
        else:
            self._deploy_prior()
        if self.watch is not None:
            self.watch.forget()
        self._learn_again(steps)
        return [each.policy_hash for each in lapsed]

    @property
    def _limit(self) -> int:
        return self.budget + self._withdrawn_steps

    def _sequel(self) -> tuple[Test, Sequence[Outcome], int] | None:
        """Of the policies that have played since the last verdict or passed it, the nearest to a certificate."""
        played: dict[str, Sequence[Outcome]] = {}
        if self.deployed.prior is None:
            played[self.deployed.policy_hash] = self._deployed_outcomes
        if self.trials.policy_hash is not None:
            played[self.trials.policy_hash] = self.trials.probes
        if test := self.certifier.resumable:
            played[test.policy_hash] = test.gate.outcomes
        sequels = filter(None, (self._sequel_of(*each) for each in played.items()))
        return min(sequels, key=lambda sequel: sequel[2], default=None)

    def _learn_again(self, withdrawn_steps: int) -> None:
        old, self.schedule = self.schedule, Schedule(self._settings, self.schedule.prior)
        self.schedule.anchor, self.schedule.failure_reward = old.anchor, old.failure_reward
        self.trials.forget()
        self._withdrawn_steps += withdrawn_steps
        self._is_learning &= self.kept_steps > 0
        self._restart = self._prior_hashes[old.prior] if self._is_learning else None

    def _weigh_gate(self, outcomes: Sequence[Outcome]) -> None:
        test = self.certifier.test
        assert test is not None
        super()._weigh_gate(outcomes)
        self.trials.see(test.gate.outcomes, has_noise=False)

    def _follow(self, decision: GateRow, test: Test) -> None:
        super()._follow(decision, test)
        if decision.verdict is Verdict.PASS:
            rounds, ratchet = (self._gate_rounds, self._bar_rounds), self.certifier.ratchet
            # The gates table knows a policy by its last pass, so an earlier one must not stand in for that.
            self.certificates = [each for each in self.certificates if each.policy_hash != decision.policy_hash]
            self.certificates.append(Certificate(decision.policy_hash, *rounds, ratchet, tuple(test.gate.outcomes)))

    def _roll_back(self) -> None:
        """Once a round. Its episodes stay typical, so that the next candidate has trials before it has a gate."""
        if self._restart is None:
            self.schedule.set_back()
        self._restart, self.trials.policy_hash = self.deployed.policy_hash, None

    def _wants_more_priors(self) -> bool:
        """Each round's plan decides on that."""
        return False

    def _finish_opening(self) -> None:
        """Only the first sends the candidate back to the prior."""
        restart = self._restart
        super()._finish_opening()
        self._restart, self._is_learning = restart if self._is_learning else self.deployed.policy_hash, True

    def _start_over(self) -> None:
        self.certifier.break_off(self.steps)
        self._survey_rounds = self._clean_rounds = ()
        super()._start_over()
        self.changed_at_opening, self.account.has_target_changed = self.prior_evaluation.openings, True

    def _deploy_prior(self) -> None:
        self.certificates = []
        super()._deploy_prior()
