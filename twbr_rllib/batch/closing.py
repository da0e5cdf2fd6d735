"""Handing a round's episodes to the run, and putting its decision into words."""

import hashlib
from dataclasses import asdict
from statistics import fmean
from typing import Any

from twbr_rllib.batch.control.controller import RoundController
from twbr_rllib.batch.folder import BatchFolder
from twbr_rllib.batch.ledger import Ledger, Round
from twbr_rllib.batch.run import LoggedEpisode, Logs
from twbr_rllib.batch.session import Session
from twbr_rllib.batch.stops import lost_cover
from twbr_rllib.batch.verdicts import Flaws, verdict_of, verdict_sentences
from twbr_rllib.errors import InputError
from twbr_rllib.policies.modes import action_mode
from twbr_rllib.records.messages import ShowProgress
from twbr_rllib.records.transitions import Transitions


def advance(
    folder: BatchFolder,
    ledger: Ledger,
    draft: BatchFolder,
    fresh: list[Transitions],
    show: ShowProgress,
    *,
    closes: bool,
    system_changed: bool,
) -> list[str]:
    """`fresh` holds the last upload's episodes, if that is not in the folder yet. Gives the run's new notices."""
    session = Session.resume(folder, ledger)
    known = set(session.run.notices)
    episodes: dict[int, LoggedEpisode] = {}
    for upload in ledger.standing_uploads:
        episodes |= session.episodes(upload, fresh if upload is ledger.uploads[-1] else None)
    if fresh and (late := [entry.slot for entry in ledger.uploads[-1].entries if entry.is_late]):
        _take_late(session, {slot: episodes[slot] for slot in late})
    if closes:
        _close(session, ledger.rounds[-1], episodes, show, system_changed=system_changed)
    elif system_changed:
        session.run.declare_change(show)
    session.save(draft)
    stop = ledger.open_round and lost_cover(ledger.open_round, session.run.controller)
    return [notice for notice in session.run.notices if notice not in known] + ([stop] if stop else [])


def _take_late(session: Session, late: dict[int, LoggedEpisode]) -> None:
    ledger = session.ledger
    promised = len(ledger.open_round.slots) * ledger.system.max_episode_steps if ledger.open_round else 0
    if session.run.controller.kept_steps + promised + sum(map(len, late.values())) > ledger.settings.budget:
        raise InputError(
            "Later rounds have used the budget that these late episodes left. Upload the rest without them."
        )
    *earlier, last = ledger.uploads
    booked = {(entry.slot, entry.is_second_attempt) for upload in earlier for entry in upload.entries}
    repeated = {entry.slot for entry in last.entries if (entry.slot, entry.is_second_attempt) in booked}
    for each, slot, request in ledger.planned():
        if slot.number in late:
            session.run.take_late(each.plan, request, late[slot.number], was_booked=slot.number in repeated)
    if ledger.open_round is None:
        session.run.controller.settle()


def _close(
    session: Session, planned: Round, episodes: dict[int, LoggedEpisode], show: ShowProgress, *, system_changed: bool
) -> None:
    ledger, controller = session.ledger, session.run.controller
    if system_changed:
        controller.declare_change()
    was_void, flaws, logs = planned.plan.is_void(controller), Flaws.of(ledger, planned, None), []
    abandoned = [(entry.slot, session.episodes(upload)[entry.slot]) for upload, entry in ledger.abandoned(planned)]
    for place, request in enumerate(planned.plan.requests):
        numbers = [slot.number for slot in planned.slots if slot.request == place]
        is_whole = {*flaws.missing, *flaws.second_attempts}.isdisjoint(numbers)
        own = [episodes[number] for number in numbers if number in episodes]
        if action_mode(session.policies[request.policy_hash]) == "deterministic":
            own.sort(key=_lot)
        logs.append(Logs(own, is_whole, [episode for number, episode in abandoned if number in numbers]))
    result = session.run.finish_round(planned.plan, logs, session.policies, show)
    upheaval = "an upload that it rested on was withdrawn" if was_void else None
    if planned.plan.predates_a_change(controller):
        upheaval = "the system changed"
    flaws = Flaws.of(ledger, planned, upheaval, is_stopped=result.is_stopped)
    means = [_mean_return(each, ledger.settings.gate.discount) for each in logs]
    planned.result = {
        "verdict": verdict_of(result, controller),
        "gate": result.decision and asdict(result.decision),
        "round_failures": result.failures,
        "priors": _priors(controller),
        "mean_returns": means,
        "statement": " ".join(verdict_sentences(planned, result, means, flaws, controller)),
    }


def _lot(episode: LoggedEpisode) -> bytes:
    """No noise shows the order in which such episodes ran, and a bound that met the best ones first would be wrong."""
    return hashlib.sha256(episode.transitions.observations.tobytes()).digest()


def _priors(controller: RoundController) -> dict[str, Any]:
    return {
        name: {"episodes": len(record.outcomes), "mean": record.mean, "lower": record.lower, "upper": record.upper}
        for name, record in controller.priors.choice.records.items()
        if record.outcomes
    }


def _mean_return(logs: Logs, discount: float) -> float | None:
    returns = [episode.total_reward(discount) for episode in logs.episodes if not episode.aborted]
    return fmean(returns) if returns else None
