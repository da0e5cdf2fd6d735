"""How one round divides its episodes among the priors, the deployed policy, trials and a gate."""

import math
from dataclasses import dataclass
from functools import partial

from twbr_rllib.batch.control.controller import RoundController
from twbr_rllib.batch.control.gates import GateSize, gate_size, usual_gate_limit
from twbr_rllib.bounds.betting import BETTING
from twbr_rllib.control.answer import best_prospect
from twbr_rllib.control.budget import with_margin
from twbr_rllib.control.episodes import Request, Valuation
from twbr_rllib.control.trials import PROBE_EVERY
from twbr_rllib.errors import InputError
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.settings.run import RunSettings

_WATCH_EVERY = 10  # episodes; trials cannot show a change of the target, so one of them is the deployed policy's


@dataclass(frozen=True)
class Candidates:
    """The newest candidate's hashes."""

    tested: str  # as a gate would test it
    exploring: str  # with the trials' noise


@dataclass(frozen=True)
class Stakes:
    """What the round's uncertified episodes put at risk, as it was known when they were planned."""

    valuation: Valuation
    balance: float
    most_loss: float  # against the floor, if every one of them is a total loss
    stop_after: int | None  # the candidate's failures after which the operator runs it no more


@dataclass(frozen=True)
class RoundPlan:
    requests: tuple[Request, ...]  # the priors', the deployed policy's, the trials' and last the gate's
    gate: GateSize | None  # if it has one
    goes_on: bool  # that gate was opened in an earlier round
    why_no_candidate: str | None  # why it has no gate
    opening: int  # which of the priors' samples its episodes belong to
    stakes: Stakes | None = None
    probe: str | None = None  # the policy of the trials that show what a gate would see
    certifies: bool = False  # it holds only the gate of the policy that is better so far
    is_pilot: bool = False  # its candidates play no more episodes than may still fail

    def has_lost_its_bar(self, controller: RoundController) -> bool:
        """The priors were started afresh when its returns may have been known, so those are no evidence."""
        return self.opening != controller.priors.openings

    def is_void(self, controller: RoundController) -> bool:
        """Its candidate can no longer pass."""
        return self.has_lost_its_bar(controller) or (self.goes_on and controller.certifier.resumable is None)

    def predates_a_change(self, controller: RoundController) -> bool:
        """The change may lie within the round that showed it."""
        return self.opening < controller.changed_at_opening


@dataclass(frozen=True)
class Planner:
    settings: RunSettings
    controller: RoundController
    prior_hashes: dict[str, str]
    usual_episodes: int  # of a round; later rounds are expected to have as many

    @property
    def episodes_left(self) -> int:
        """0 once the budget or the gates' delta is spent."""
        controller = self.controller
        room = (self.settings.budget - controller.kept_steps) // controller.plan.episode_steps
        return 0 if controller.certifier.gate_schedule.closed else max(room, 0)

    def is_last(self, episodes: int) -> bool:
        return not self._later(episodes)

    def plan(self, episodes: int, candidates: Candidates) -> RoundPlan:
        """The account covers other priors first, then the gate, then trials. An open gate comes before a new one."""
        controller, deployed, test = self.controller, self.controller.deployed, self.controller.certifier.test
        priors, covered = self._prior_episodes(episodes)
        free = episodes - sum(priors.values())
        cover = int(min(free, controller.account.affordable - covered))
        size, why_not = self._gate(episodes, free, cover, candidates.tested)
        pilot = controller.pilot_episodes
        tested = int(min(size.first_look, pilot)) if size else 0
        trials = max(int(min(cover, pilot, free - self._kept_for_the_watch(episodes))) - tested, 0)
        trials *= self._holds_trials(episodes, size)
        has_probes = size is None and test is None and trials > 1 and not self._why_no_newer_policy(candidates.tested)
        probes, rest = math.ceil(trials / PROBE_EVERY) * has_probes, free - tested - trials
        if controller.priors.is_blank:
            priors, rest = self._shared_by_the_priors(episodes - tested - trials), 0
        requests = (
            *(self._request(Purpose.PRIOR, self.prior_hashes[name], count, name) for name, count in priors.items()),
            self._request(Purpose.COLLECT, deployed.policy_hash, rest, deployed.prior),
            self._request(Purpose.TRIAL, candidates.exploring, trials - probes),
            self._request(Purpose.TRIAL, candidates.tested, probes),
            self._request(Purpose.GATE, test.policy_hash if test else candidates.tested, tested),
        )
        return RoundPlan(
            requests=tuple(each for each in requests if each.episodes),
            gate=size,
            goes_on=size is not None and test is not None,
            why_no_candidate=why_not,
            opening=controller.priors.openings,
            stakes=self._stakes(covered + tested + trials),
            probe=candidates.tested if probes else None,
            is_pilot=0 < tested + trials == pilot < cover,
        )

    def plan_to_certify(self, most: int | None) -> RoundPlan:
        """After an answer of `better_so_far`: only the episodes that its policy still needs, whatever the budget."""
        controller = self.controller
        prospect = best_prospect(controller)
        assert prospect is not None
        test, needed = prospect.test, prospect.episodes_needed
        covered = min(needed, most or needed, controller.account.affordable)
        if not (episodes := int(min(covered, controller.pilot_episodes))):
            way_out = "Plan a round without --certify, in which the deployed policy earns it back."
            raise InputError(f"No episode can be planned: {self._short_account}. {way_out * bool(self.episodes_left)}")
        played, terms = len(test.gate.outcomes), test.gate.terms
        return RoundPlan(
            requests=(self._request(Purpose.GATE, test.policy_hash, episodes),),
            gate=GateSize(episodes, max(played + needed, terms.max_episodes), 1 if terms.is_last else 2),
            goes_on=played > 0,
            why_no_candidate=None,
            opening=controller.priors.openings,
            stakes=self._stakes(episodes),
            certifies=True,
            is_pilot=episodes < covered,
        )

    @property
    def _short_account(self) -> str:
        account = self.controller.account
        return (
            f"each episode of a candidate reserves a total loss, {account.total_loss:.5g}, and the balance is "
            f"{account.balance:.5g} (gate.allowance)"
        )

    def _why_no_newer_policy(self, candidate_hash: str) -> str | None:
        controller = self.controller
        if controller.wants_candidate and controller.valuation is None:
            return "the priors must be measured first, to open the account"
        has_learned = controller.wants_candidate and candidate_hash != controller.deployed.policy_hash
        return controller.why_no_candidates or (
            None if has_learned else "too little has been learned yet to change the policy"
        )

    def _gate(self, episodes: int, free: int, cover: int, candidate_hash: str) -> tuple[GateSize | None, str | None]:
        """Its size, or why the round has none."""
        share, fewest = (
            min(free, self._gate_share(episodes, is_last=self.is_last(episodes))),
            self.settings.gate.episodes,
        )
        if gate := self.controller.certifier.gate:
            needed = with_margin(gate.episodes_needed(gate.outcomes)) if gate.bound == BETTING else math.inf
            wanted = math.inf if self.is_last(episodes) else needed
            most, played = gate.terms.max_episodes, len(gate.outcomes)
            if needed <= share and self.settings.gate.max_episodes is None:  # it is not given up so near to its pass
                most = max(most, played + int(needed))
            if now := int(min(share, cover, wanted, most - played)):
                return GateSize(now, most, 1 if gate.terms.is_last else 2), None
            return None, self._short_account if share else "this round is too small to go on with the open one"
        if why_not := self._why_no_newer_policy(candidate_hash):
            return None, why_not
        if share < fewest:
            return None, f"a gate needs {fewest} episodes (gate.episodes), and this round could give it {share}"
        if cover < fewest:
            return None, f"a gate needs {fewest} episodes (gate.episodes), but {self._short_account}"
        return self._new_gate(min(share, cover), self._later(episodes))

    def _new_gate(self, room: int, later: list[int]) -> tuple[GateSize | None, str | None]:
        controller, certifier, plan = self.controller, self.controller.certifier, self.controller.plan
        pilot, fewest = controller.pilot_episodes, self.settings.gate.episodes
        if pilot < fewest and not later and plan.bound != BETTING:
            return None, f"a gate needs {fewest} episodes (gate.episodes), and the last round is a pilot of {pilot:g}"
        sized = partial(gate_size, self.settings, plan, room, later, pilot=pilot, held=certifier.gate_schedule.held)
        size = sized()
        if controller.priors.opening:
            return size, None
        if typical := controller.trials.typical:
            is_promising, needed = certifier.foretell(controller.reference, size, typical)
            now = int(min(room, pilot))
            if later and self.settings.gate.trials and (why_not := self._why_wait(is_promising, needed, now, later)):
                return None, why_not
            size = sized(needed=with_margin(needed))
        gate = certifier.sized_gate(controller.reference, size)
        obstacle = None if certifier.can_be_lengthened(gate) else gate.obstacle()
        return (None, obstacle) if obstacle else (size, None)

    def _why_wait(self, is_promising: bool, needed: float, room: int, later: list[int]) -> str | None:
        """A long gate is put off while learning may shorten it, until it would no longer fit into the budget."""
        if not is_promising:
            return "the last candidate's episodes show that it could not pass, so no delta is spent on this one"
        limit = self.settings.gate.max_episodes or usual_gate_limit(self.controller.plan, max(later))
        is_last_chance = sum(later) < with_margin(needed) and needed <= room + sum(later)
        is_last_chance &= self.settings.gate.max_episodes is None
        if self.controller.plan.bound != BETTING or with_margin(needed) <= limit or is_last_chance:
            return None
        return f"a candidate like the last would need more than {limit} episodes to pass, so it learns first"

    def _holds_trials(self, episodes: int, size: GateSize | None) -> bool:
        """None once the last gate has begun, since what they taught could never be deployed."""
        is_too_late = self.is_last(episodes) or (size is not None and size.gates_left == 1)
        return self.controller.wants_trial and not is_too_late

    def _kept_for_the_watch(self, episodes: int) -> int:
        return episodes // _WATCH_EVERY if self.settings.watch.enabled and not self.controller.priors.opening else 0

    def _stakes(self, uncertified: int) -> Stakes | None:
        account, priors = self.controller.account, self.controller.priors
        if account.valuation is None:
            return None
        fails_too = not priors.opening and priors.choice.yardstick.failure_rate > 0
        allowed = account.failures_left if fails_too or self.settings.gate.max_failure_rate else 1
        stop_after = int(allowed) if 0 < allowed < math.inf else None
        return Stakes(account.valuation, account.balance, uncertified * account.total_loss, stop_after)

    def _prior_episodes(self, episodes: int) -> tuple[dict[str, int], int]:
        """With how many of them the account must cover: after the first, those of a prior that is not the chosen."""
        controller, priors = self.controller, self.controller.priors
        if priors.is_blank:
            return self._opening(episodes), 0
        if lacking := priors.lacking():
            each = max(1, episodes // len(lacking))
            return {name: min(count, each) for name, count in list(lacking.items())[:episodes]}, 0
        if (wanted := priors.choice.most_wanted(controller.trials.expected_return)) is None:
            return {}, 0
        share = int(self.settings.prior_choice.share * episodes)
        count = min(priors.choice.records[wanted].episodes_to_next_look, share)
        if wanted == controller.schedule.prior:
            return {wanted: count}, 0
        count = int(min(count, controller.account.affordable))
        return {wanted: count}, count

    def _opening(self, episodes: int) -> dict[str, int]:
        """The least that the priors take: half of the round, which leaves room for a candidate that is waiting."""
        names, fewest = list(self.prior_hashes), self.settings.prior_choice.episodes
        if episodes < fewest * len(names):
            raise InputError(
                f"This round measures the priors, which takes at least {fewest * len(names)} episodes: {fewest} of "
                "each (prior_choice.episodes). Raise --episodes."
            )
        return dict.fromkeys(names, max(fewest, episodes // 2 // len(names)))

    def _shared_by_the_priors(self, episodes: int) -> dict[str, int]:
        names = list(self.prior_hashes)
        return {name: len(range(place, episodes, len(names))) for place, name in enumerate(names)}

    def _later(self, episodes: int) -> list[int]:
        """A gate's share of each later round."""
        rounds = (self.episodes_left - episodes) // self.usual_episodes
        return [self._gate_share(self.usual_episodes, is_last=each == rounds - 1) for each in range(rounds)]

    def _gate_share(self, episodes: int, *, is_last: bool) -> int:
        """The last round has no trials, so its gate may also take the share that the first round did not use."""
        share = int(self.settings.gate.share * episodes)
        return max(share, min(2 * share, episodes - episodes // _WATCH_EVERY)) if is_last else share

    def _request(self, purpose: Purpose, policy_hash: str, episodes: int, prior: str | None = None) -> Request:
        return Request(purpose, policy_hash, episodes, self.controller.plan.episode_steps, prior)
