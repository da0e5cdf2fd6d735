"""`twbr batch propose`: freezing a candidate, and planning a round."""

from dataclasses import dataclass
from pathlib import Path

from twbr_rllib.batch import store
from twbr_rllib.batch.control.planner import Candidates, RoundPlan
from twbr_rllib.batch.folder import BatchFolder
from twbr_rllib.batch.handout import write_handout
from twbr_rllib.batch.ledger import Ledger, Options, Round, Slot
from twbr_rllib.batch.plan_text import describe, reason
from twbr_rllib.batch.session import Session
from twbr_rllib.batch.wording import Message, counted
from twbr_rllib.control.answer import conclude
from twbr_rllib.errors import InputError
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.files import StoredPolicy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.held_near import held_near
from twbr_rllib.policies.modes import with_noise_scaled, without_noise
from twbr_rllib.policies.residual import ResidualPolicy
from twbr_rllib.records.episodes import episode_seed
from twbr_rllib.records.rows import Answer


@dataclass(frozen=True)
class Wishes:
    """The command's options, as they were given."""

    episodes: int | None = None
    limit: float | None = None
    deterministic: bool = False
    certify: bool = False


def propose(folder: BatchFolder, wishes: Wishes) -> Message:
    """Asked again while the round is open, it writes the same files again."""
    with folder.changing() as (ledger, draft):
        if (planned := ledger.open_round) is None:
            session = Session.resume(folder, ledger)
            options, plan, candidates = (_to_certify if wishes.certify else _to_learn)(session, wishes)
            policies = {**{each.hash: each for each in candidates}, **session.policies}
            for known in {request.policy_hash for request in plan.requests} - session.policies.keys():
                store.keep_policy(draft, policies[known])
            ledger.rounds.append(planned := _round(session, options, plan))
        else:
            _require_same(planned, wishes, folder.path)
            policies = store.kept_policies(folder, ledger)
        message = describe(planned, ledger, folder, policies)
        write_handout(draft.round(planned.number), ledger, planned, policies)
        (draft.round(planned.number) / "plan.txt").write_text(message.text + "\n", encoding="utf-8")
    return message


def _to_learn(session: Session, wishes: Wishes) -> tuple[Options, RoundPlan, list[StoredPolicy]]:
    ledger, controller, planner = session.ledger, session.run.controller, session.run.planner
    episodes = wishes.episodes or min(ledger.usual_episodes, planner.episodes_left)
    _require_room(episodes, planner.episodes_left, session)
    if controller.certifier.test is not None:
        options = _options_of_known_candidate(ledger, episodes, wishes)
    else:
        gate = ledger.settings.gate
        # Without trials, a candidate before the last must explore once it is deployed.
        steady = wishes.deterministic or (gate.deterministic and (gate.trials or planner.is_last(episodes)))
        options = Options(episodes=episodes, limit=_limit(ledger, wishes.limit), deterministic=steady)
    candidate = session.learner.candidate()
    exploring = with_noise_scaled(candidate, controller.trials.noise)
    tested = without_noise(candidate) if options.deterministic else candidate
    candidates = [_limited(each, options.limit, session) for each in (tested, exploring)]
    return options, planner.plan(episodes, Candidates(*(each.hash for each in candidates))), candidates


def _to_certify(session: Session, wishes: Wishes) -> tuple[Options, RoundPlan, list[StoredPolicy]]:
    conclusion = conclude(session.run.controller)
    if conclusion.answer is not Answer.BETTER_SO_FAR:
        raise InputError(f"--certify needs a policy that is better so far, and the answer is: {conclusion.statement}")
    plan = session.run.planner.plan_to_certify(wishes.episodes)
    options = _options_of_known_candidate(session.ledger, plan.requests[-1].episodes, wishes)
    return options.model_copy(update={"certify": True}), plan, []


def _round(session: Session, options: Options, plan: RoundPlan) -> Round:
    ledger, controller = session.ledger, session.run.controller
    return Round(
        number=len(ledger.rounds) + 1,
        options=options,
        plan=plan,
        reasons=[reason(request, plan, controller, ledger) for request in plan.requests],
        floor=None if controller.priors.opening else max(controller.priors.choice.floor, controller.certifier.ratchet),
        slots=_slots(plan, ledger),
    )


def _limit(ledger: Ledger, asked: float | None) -> float | None:
    """A limit lasts until another is given, so that forgetting the option frees nothing. 2 is the whole range."""
    if asked is None:
        return ledger.rounds[-1].options.limit if ledger.rounds else None
    return asked if asked < 2 else None


def _options_of_known_candidate(ledger: Ledger, episodes: int, wishes: Wishes) -> Options:
    last = ledger.rounds[-1].options
    if _limit(ledger, wishes.limit) != last.limit or wishes.deterministic > last.deterministic:
        raise InputError(
            "This round's gate is for a candidate that has already played, and a candidate cannot change during its "
            "gate. Leave out --limit and --deterministic until it has its verdict."
        )
    return Options(episodes=episodes, limit=last.limit, deterministic=last.deterministic)


def _limited(candidate: Policy, limit: float | None, session: Session) -> StoredPolicy:
    assert isinstance(candidate, GaussianPolicy | ResidualPolicy)
    prior = session.policies[session.ledger.priors[session.run.controller.schedule.prior]]
    return candidate if limit is None else held_near(candidate, prior, limit)


def _slots(plan: RoundPlan, ledger: Ledger) -> list[Slot]:
    """Each policy's episodes are spread over the round, so that a warm motor or a flat battery meets all alike."""
    turns = sorted(
        (turn / request.episodes, place)
        for place, request in enumerate(plan.requests)
        for turn in range(request.episodes)
    )
    first, seed = 1 + sum(len(each.slots) for each in ledger.rounds), ledger.settings.seed
    return [
        Slot(number=number, request=place, seed=episode_seed(seed, plan.requests[place].purpose, number))
        for number, (_, place) in enumerate(turns, first)
    ]


def _require_room(episodes: int, left: int, session: Session) -> None:
    folder = session.folder.path
    if left == 0 and conclude(session.run.controller).answer is Answer.BETTER_SO_FAR:
        raise InputError(
            "This folder's budget or delta is spent. The policy that is better so far can still be certified, with "
            f"`twbr batch propose {folder} --certify`."
        )
    if left == 0:
        raise InputError(
            f"This folder's budget or delta is spent. Take its policy with `twbr export {folder} --out DIR`. To go on, "
            "start a new folder with that policy as its prior, and with these logs among its data."
        )
    if episodes > left:
        raise InputError(f"The budget has room for {counted(left, 'more episode')}. Lower --episodes.")


def _require_same(planned: Round, wishes: Wishes, folder: Path) -> None:
    options, limit = planned.options, wishes.limit
    is_same = wishes.episodes in (None, options.episodes) and wishes.certify <= options.certify
    is_same &= wishes.deterministic <= options.deterministic
    if not is_same or not (limit is None or (limit if limit < 2 else None) == options.limit):
        raise InputError(
            f"Round {planned.number} is open, and its plan cannot change. Upload its logs, or give it up with `twbr "
            f"batch record {folder} --close`, which spends its gate's delta."
        )
