"""The controller of a run that plays its own episodes: which policy plays next, and when to learn and to gate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from twbr_rllib.control.account import Account, Entry
from twbr_rllib.control.budget import make_plan
from twbr_rllib.control.certifier import Certifier, Test, as_a_whole_episode
from twbr_rllib.control.controller import Controller, Decision
from twbr_rllib.control.episodes import Outcome, Request, require_costs
from twbr_rllib.control.priors import PriorEvaluation
from twbr_rllib.control.schedule import UpdateRequest
from twbr_rllib.control.trials import Trials
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.rows import Verdict
from twbr_rllib.settings.run import RunSettings


class OnlineController(Controller):
    """Its methods come in the order in which `loop.run.Run` calls them."""

    def __init__(self, settings: RunSettings, max_episode_steps: int, prior_hashes: Mapping[str, str]) -> None:
        plan = make_plan(settings, max_episode_steps, prior_hashes)
        account = Account(settings.gate, side_by_side=max(settings.gate.wave, settings.collect.episodes))
        super().__init__(PriorEvaluation(settings, plan, prior_hashes), Certifier(settings, plan), account, Trials())
        self._iteration_end = 0

    def begin_iteration(self) -> None:
        self._iteration_end = self.steps + self.plan.collect_steps

    @property
    def has_played_enough(self) -> bool:
        """For this iteration. A gate may span several, so that a run can stop and be saved between its episodes."""
        return self.steps >= self._iteration_end

    def collect_request(self) -> Request | None:
        """By the newest candidate while the account allows, and otherwise by the deployed policy."""
        is_gates_turn = self._is_last_gate_due or self.gate_request() is not None
        if self.priors.opening or self.done or self.has_played_enough or is_gates_turn:
            return None
        full_length, room, deployed = self.plan.episode_steps, self.steps_left, self.deployed
        episodes = max(1, min(self.settings.collect.episodes, room // full_length))
        is_watchs_turn = self.watch is not None and self.watch.is_due(self.budget / self._mean_length)
        if self.trials.policy_hash and self._holds_trials and self._uncertified_room and not is_watchs_turn:
            return Request(Purpose.TRIAL, self.trials.policy_hash, min(episodes, self._uncertified_room), full_length)
        return Request(Purpose.COLLECT, deployed.policy_hash, episodes, min(full_length, room), deployed.prior)

    def book(self, request: Request, outcomes: Sequence[Outcome]) -> list[Entry]:
        """Spends the steps, and moves the balance. The priors' first episodes set the account up instead."""
        require_costs(self.settings.gate, outcomes)
        self.spend(outcomes)
        is_a_candidates = request.purpose.is_a_candidates
        if request.max_steps == self.plan.episode_steps:
            self.certifier.check_ranges(outcomes)
        elif is_a_candidates:
            outcomes = [as_a_whole_episode(one, self.priors.choice, self.plan.episode_steps) for one in outcomes]
        else:
            return []
        if self.account.valuation is None or (self.priors.valuation is None and not is_a_candidates):
            return []
        entries = [self.account.book(outcome, is_a_candidates=is_a_candidates) for outcome in outcomes]
        if is_a_candidates and math.isfinite(self.account.max_failures) and any(entry.failed for entry in entries):
            self._iteration_end = self.steps  # so that the failure is saved before anything else is played
        return entries

    def prior_request(self) -> Request | None:
        """After the first episodes, a prior other than the chosen one needs the account's cover too."""
        request = self.priors.request(self.steps, self.certifier.gate_schedule.limit, self.trials.expected_return)
        if request is None or self.priors.valuation is None or not self.settings.gate.enabled:
            return request
        chosen = self.priors.choice.leader if self.priors.opening else self.schedule.prior
        episodes = request.episodes if request.prior == chosen else int(min(request.episodes, self.account.affordable))
        return replace(request, episodes=episodes) if episodes else None

    def weigh_prior(self, request: Request, outcomes: Sequence[Outcome]) -> bool:
        """The first choice waits for as many episodes as the priors may have."""
        is_comparable = super().weigh_prior(request, outcomes)
        if is_comparable and self.priors.opening:
            self.settle()
            return self.prior_request() is None
        return is_comparable

    def next_updates(self) -> UpdateRequest | None:
        """All remaining training happens before the last gate, since nothing learned after it could be deployed."""
        if self.steps == self.last_alarm or self.is_extended:
            return None  # the learner has no row of the changed target yet, or the candidate is final
        return self.schedule.next_updates(
            self.budget if self._is_last_gate_due and not self.priors.opening else self.steps
        )

    @property
    def wants_candidate(self) -> bool:
        gate, certifier = self.settings.gate, self.certifier
        if self.priors.opening or certifier.test is not None:
            return False
        if not gate.enabled:
            return self.can_explore
        if self._is_last_gate_due:
            return True
        if not (self.is_warm and self._uncertified_room):
            return False
        if gate.trials and not self.trials.have_levelled_off and self.account.failures_left > 1:
            return False  # a gate would interrupt learning, for a fallback that is not needed yet
        frequency = self.schedule.multipliers.gate_frequency
        return certifier.gate_schedule.is_due(self.steps, self._mean_length, frequency) and (
            not gate.trials
            or certifier.is_worth_a_gate(self.reference, self.trials.typical, self.steps, self._mean_length)
        )

    @property
    def wants_no_noise(self) -> bool:
        """In the candidate that is wanted now. Without trials, those before the last must explore once deployed."""
        gate = self.settings.gate
        return gate.deterministic and ((self._is_last_gate_due or gate.trials) if gate.enabled else self.done)

    def submit(self, candidate_hash: str, predicted_gains: Sequence[float] = ()) -> Decision | None:
        """Opens a gate for a frozen candidate, which passes at once in a run without one.

        Only the `critics` screen reads its predicted gains over the deployed policy.
        """
        if not self.settings.gate.enabled:
            return Decision(Verdict.PASS, candidate_hash)
        if candidate_hash == self.deployed.policy_hash or self.why_no_candidates or not self.is_warm:
            self.certifier.skip(self.steps)
        else:
            self.certifier.consider(candidate_hash, predicted_gains, self.reference, self.steps, self._mean_length)
        return None

    def gate_request(self) -> Request | None:
        """None also while an open gate waits for the deployed policy to earn its next episode."""
        if (request := self.certifier.request()) is None or not self._uncertified_room:
            return None
        return replace(request, episodes=min(request.episodes, self._uncertified_room))

    def settle(self) -> None:
        super().settle()
        if self.is_extended and self.certifier.test is None:
            self.budget = self.steps  # an extension ends with its gate

    @property
    def wants_trial(self) -> bool:
        return self._holds_trials and self.can_explore and self._uncertified_room > 0

    def extend(self, test: Test, episodes: int) -> None:
        """Raises the budget by that many episodes, for this test alone."""
        self.budget = self.steps + episodes * self.plan.episode_steps
        self.certifier.reopen(test, episodes)

    @property
    def is_extended(self) -> bool:
        return self.budget > self.settings.budget

    @property
    def _mean_length(self) -> float:
        return self.steps / self.episodes

    @property
    def _is_last_gate_due(self) -> bool:
        return self.certifier.gate_schedule.is_last(self.steps)

    @property
    def _holds_trials(self) -> bool:
        """None once the last gate has begun, since what they taught could never be deployed."""
        gate, certifier = self.settings.gate, self.certifier
        return (
            gate.enabled
            and gate.trials
            and not (self.priors.opening or certifier.gate_schedule.closed or certifier.test)
        )

    @property
    def _uncertified_room(self) -> int:
        """The candidate's episodes that may start side by side: each reserves a total loss, and a failure."""
        account = self.account
        return 0 if self.why_no_candidates else int(min(account.affordable, account.failures_left, self.budget))
