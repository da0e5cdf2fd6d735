"""`twbr batch propose`: freezing a candidate, and planning a round."""

from dataclasses import replace
from pathlib import Path

from twbr_rllib.control.messages import Request
from twbr_rllib.control.round_plan import RoundPlan
from twbr_rllib.control.rounds import RoundController
from twbr_rllib.errors import InputError
from twbr_rllib.experiments.batch import store
from twbr_rllib.experiments.batch.folder import BatchFolder
from twbr_rllib.experiments.batch.handout import policy_file, write_handout
from twbr_rllib.experiments.batch.ledger import Ledger, Options, Round, Slot
from twbr_rllib.experiments.batch.session import Session
from twbr_rllib.experiments.batch.wording import Message, counted, paragraphs, sentence
from twbr_rllib.policies.files import StoredPolicy
from twbr_rllib.policies.limits import held_near
from twbr_rllib.records.episodes import Purpose, episode_seed


def propose(folder: BatchFolder, episodes: int | None, limit: float | None, *, deterministic: bool) -> Message:
    """Asked again while the round is open, it writes the same files again."""
    with folder.changing() as (ledger, draft):
        if (planned := ledger.open_round) is None:
            session = Session.resume(folder, ledger)
            planned, candidate = _new_round(session, episodes, limit, deterministic=deterministic)
            policies = {candidate.hash: candidate, **session.policies}
            store.keep_policy(draft, policies[planned.plan.requests[-1].policy_hash])
            ledger.rounds.append(planned)
        else:
            _require_same(planned, episodes, limit, deterministic, folder.path)
            policies = store.kept_policies(folder, ledger)
        message = _describe(planned, ledger, folder)
        write_handout(draft.round(planned.number), ledger, planned, policies)
        (draft.round(planned.number) / "plan.txt").write_text(message.text + "\n", encoding="utf-8")
    return message


def _new_round(
    session: Session, episodes: int | None, limit: float | None, *, deterministic: bool
) -> tuple[Round, StoredPolicy]:
    ledger, controller = session.ledger, session.run.controller
    planner = session.run.planner(ledger.usual_episodes)
    episodes = episodes or min(ledger.usual_episodes, planner.episodes_left)
    _require_room(episodes, planner.episodes_left, session.folder.path)
    if controller.gate_request() is not None:
        options = _options_of_open_gate(ledger, episodes, limit, deterministic=deterministic)
    else:
        is_last = planner.episodes_left - episodes < ledger.usual_episodes
        steady = deterministic or (ledger.settings.gate.deterministic and is_last)
        options = Options(episodes=episodes, limit=_limit(ledger, limit), deterministic=steady)
    candidate = _candidate(session, options)
    plan, choice = planner.plan(episodes, candidate.hash), controller.survey.choice
    return Round(
        number=len(ledger.rounds) + 1,
        options=options,
        plan=plan,
        reasons=[_reason(request, plan, controller, ledger) for request in plan.requests],
        floor=None if controller.survey.opening else max(choice.floor, controller.certifier.ratchet),
        slots=_slots(plan, ledger),
    ), candidate


def _limit(ledger: Ledger, asked: float | None) -> float | None:
    """A limit lasts until another is given, so that forgetting the option frees nothing. 2 is the whole range."""
    if asked is None:
        return ledger.rounds[-1].options.limit if ledger.rounds else None
    return asked if asked < 2 else None


def _options_of_open_gate(ledger: Ledger, episodes: int, limit: float | None, *, deterministic: bool) -> Options:
    last = ledger.rounds[-1].options
    if _limit(ledger, limit) != last.limit or deterministic > last.deterministic:
        raise InputError(
            "The last candidate's gate goes on in this round, and a candidate cannot change during its gate. Leave "
            "out --limit and --deterministic until it has its verdict."
        )
    return last.model_copy(update={"episodes": episodes})


def _candidate(session: Session, options: Options) -> StoredPolicy:
    candidate = replace(session.learner.candidate(), deterministic=options.deterministic)
    prior = session.policies[session.ledger.priors[session.run.controller.schedule.prior]]
    return candidate if options.limit is None else held_near(candidate, prior, options.limit)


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


def _reason(request: Request, plan: RoundPlan, controller: RoundController, ledger: Ledger) -> str:
    if request.purpose is Purpose.PRIOR:
        if controller.survey.opening:
            return f"Measures the prior `{request.prior}`. The best prior sets the bar that candidates must reach."
        return f"Measures the prior `{request.prior}` further, to settle which is best and to lower the bar."
    if request.purpose is Purpose.COLLECT:
        standing = "and measures it further" if request.prior else "which is certified"
        return f"Gathers data with the deployed policy, {ledger.label(request.policy_hash)}, {standing}."
    assert plan.gate is not None
    played, most = controller.certifier.played, plan.gate.max_episodes
    what = f"Goes on testing {ledger.label(request.policy_hash)}" if played else "Tests a new candidate"
    span = f" Its gate has had {played} of up to {most} episodes." if most > request.episodes else ""
    return f"{what}. It is NOT CERTIFIED, so watch it.{span}"


def _describe(planned: Round, ledger: Ledger, folder: BatchFolder) -> Message:
    options, plan, place = planned.options, planned.plan, folder.round(planned.number)
    parts = [
        {
            "policy": policy_file(request, ledger),
            "policy_hash": request.policy_hash,
            "purpose": request.purpose,
            "episodes": request.episodes,
            "reason": reason,
        }
        for request, reason in zip(plan.requests, planned.reasons, strict=True)
    ]
    text = paragraphs(
        f"Round {planned.number} has {counted(options.episodes, 'episode')}. {place / 'plan.csv'} lists them in order.",
        *(f"{part['episodes']} × {part['policy']}: {part['reason']}" for part in parts),
        _about_candidate(planned),
        "Run each episode once, with its own noise, and upload every one, also those that go badly or are stopped.",
        f"Next: twbr batch record {folder.path} FILE...",
    )
    facts = {"round": planned.number, "folder": place, **options.model_dump(), "plan": parts}
    return Message(facts | {"why_no_candidate": plan.why_no_candidate}, text)


def _about_candidate(planned: Round) -> str:
    options, why_not = planned.options, planned.plan.why_no_candidate
    if planned.plan.gate is None:
        return f"There is no candidate: {why_not}." if why_not and planned.number > 1 else ""
    traits = ["has no noise"] * options.deterministic
    if options.limit is not None:
        traits.append(f"keeps each action within {options.limit:g} of half its range from the prior's")
    return sentence(f"the candidate {', and '.join(traits)}.") if traits else ""


def _require_room(episodes: int, left: int, folder: Path) -> None:
    if left == 0:
        raise InputError(
            f"This folder's budget or delta is spent. Take its policy with `twbr export {folder} --out DIR`. To go on, "
            "start a new folder with that policy as its prior, and with these logs among its data."
        )
    if episodes > left:
        raise InputError(f"The budget has room for {counted(left, 'more episode')}. Lower --episodes.")


def _require_same(planned: Round, episodes: int | None, limit: float | None, deterministic: bool, folder: Path) -> None:
    options = planned.options
    is_same = episodes in (None, options.episodes) and deterministic <= options.deterministic
    if not is_same or not (limit is None or (limit if limit < 2 else None) == options.limit):
        raise InputError(
            f"Round {planned.number} is open, and its plan cannot change. Upload its logs, or give it up with `twbr "
            f"batch record {folder} --close`, which spends its gate's delta."
        )
