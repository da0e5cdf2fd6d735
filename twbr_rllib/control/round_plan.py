"""How one round divides its episodes among the priors, the deployed policy and a candidate."""

from dataclasses import dataclass

from twbr_rllib.control.messages import Request
from twbr_rllib.control.round_gates import GateSize, gate_size
from twbr_rllib.control.rounds import RoundController
from twbr_rllib.errors import InputError
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.settings.run import RunSettings


@dataclass(frozen=True)
class RoundPlan:
    requests: tuple[Request, ...]  # in the order in which they are judged, so the candidate's is last
    gate: GateSize | None  # if it has a candidate
    goes_on: bool  # that gate was opened in an earlier round
    why_no_candidate: str | None
    opening: int  # which of the priors' samples its episodes belong to

    def has_lost_its_bar(self, controller: RoundController) -> bool:
        """The priors were started afresh when its returns may have been known, so those are no evidence."""
        return self.opening != controller.survey.openings

    def is_void(self, controller: RoundController) -> bool:
        """Its candidate can no longer pass."""
        return self.has_lost_its_bar(controller) or (self.goes_on and controller.certifier.gate is None)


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
        return 0 if controller.certifier.calendar.closed else room

    def plan(self, episodes: int, candidate_hash: str) -> RoundPlan:
        """An open gate's candidate comes before a new one."""
        controller = self.controller
        priors = self._prior_episodes(episodes)
        requests = [
            self._request(Purpose.PRIOR, self.prior_hashes[name], count, name) for name, count in priors.items()
        ]
        free = episodes - sum(priors.values())
        tested = min(free, self._gate_share(episodes))
        size: GateSize | None
        if (open_gate := controller.gate_request()) is not None:
            size, candidate_hash, why_not = controller.certifier.calendar.size, open_gate.policy_hash, None
        else:
            size, why_not = self._new_gate(episodes, tested, candidate_hash)
        tested = min(tested, size.max_episodes - controller.certifier.played) if size else 0
        deployed = controller.deployed
        requests.append(self._request(Purpose.COLLECT, deployed.policy_hash, free - tested, deployed.prior))
        requests.append(self._request(Purpose.GATE, candidate_hash, tested))
        return RoundPlan(
            requests=tuple(each for each in requests if each.episodes),
            gate=size if tested else None,
            goes_on=tested > 0 and open_gate is not None,
            why_no_candidate=why_not,
            opening=controller.survey.openings,
        )

    def _new_gate(self, episodes: int, tested: int, candidate_hash: str) -> tuple[GateSize | None, str | None]:
        controller, fewest = self.controller, self.settings.gate.episodes
        if not controller.wants_candidate or candidate_hash == controller.deployed.policy_hash:
            return None, "too little has been learned yet to change the policy"
        if tested < fewest:
            return None, f"a gate needs {fewest} episodes (gate.episodes), and this round could give it {tested}"
        later = [self._gate_share(self.usual_episodes)] * ((self.episodes_left - episodes) // self.usual_episodes)
        size = gate_size(self.settings, controller.plan, tested, later, controller.certifier.held)
        obstacle = None if controller.survey.opening else controller.certifier.obstacle(controller.survey.choice, size)
        return (None, obstacle) if obstacle else (size, None)

    def _prior_episodes(self, episodes: int) -> dict[str, int]:
        controller, survey = self.controller, self.controller.survey
        if survey.is_blank:
            return self._opening(episodes)
        if lacking := survey.lacking():
            each = max(1, episodes // len(lacking))
            return {name: min(count, each) for name, count in list(lacking.items())[:episodes]}
        wanted = survey.choice.most_wanted()
        if wanted is None or wanted == controller.deployed.prior:  # whose collected episodes count anyway
            return {}
        share = int(self.settings.prior_choice.share * episodes)
        return {wanted: min(survey.choice.records[wanted].episodes_to_next_look, share)}

    def _opening(self, episodes: int) -> dict[str, int]:
        """The priors take the whole round, or half of it if a candidate is waiting."""
        names, fewest = list(self.prior_hashes), self.settings.prior_choice.episodes
        if episodes < fewest * len(names):
            raise InputError(
                f"This round measures the priors, which takes at least {fewest * len(names)} episodes: {fewest} of "
                "each (prior_choice.episodes). Raise --episodes."
            )
        if self.controller.wants_candidate:
            return dict.fromkeys(names, max(fewest, episodes // 2 // len(names)))
        return {name: len(range(place, episodes, len(names))) for place, name in enumerate(names)}

    def _gate_share(self, episodes: int) -> int:
        return int(self.settings.gate.share * episodes)

    def _request(self, purpose: Purpose, policy_hash: str, episodes: int, prior: str | None = None) -> Request:
        return Request(purpose, policy_hash, episodes, self.controller.plan.episode_steps, prior)
