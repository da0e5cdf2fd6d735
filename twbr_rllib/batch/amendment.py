"""`twbr batch amend`: withdrawing an upload, on the record."""

from twbr_rllib.batch.folder import BatchFolder
from twbr_rllib.batch.ledger import Ledger, Upload, Withdrawal
from twbr_rllib.batch.session import Session
from twbr_rllib.batch.status import missing_episodes, next_step, where_it_stands
from twbr_rllib.batch.stops import lost_cover
from twbr_rllib.batch.wording import Message, numbered, paragraphs, sentence
from twbr_rllib.errors import InputError
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.messages import ShowProgress


def amend(folder: BatchFolder, number: int, reason: str, show: ShowProgress) -> Message:
    with folder.changing() as (ledger, draft):
        upload, reason = _standing_upload(ledger, number), " ".join(reason.split())
        if not reason:
            raise InputError("--reason is blank. Say what was wrong with the upload, for the record.")
        upload.withdrawal = Withdrawal(reason=reason)
        session = Session.resume(folder, ledger)
        slots = sorted(entry.slot for entry in upload.entries)
        record = f"Upload {number}, with {numbered(slots)}, was withdrawn: {reason}"
        session.run.controller.notices[f"withdrawal {number}"] = record
        if was_used := any(_was_used(ledger, slot) for slot in slots):
            upload.withdrawal.lapsed = _take_out(session, upload, show)
        session.save(draft)
    lapsed = upload.withdrawal.lapsed
    text = paragraphs(
        record,
        "The learner has started again without its rows. Its gains are taken back from the account, and no delta, "
        "loss or failure is refunded."
        if was_used
        else "",
        *(sentence(f"{ledger.label(each)} rested on it, and its pass has LAPSED. Stop running it.") for each in lapsed),
        "The next round measures the priors again." if was_used and session.run.controller.priors.opening else "",
        *where_it_stands(ledger),
        _about_open_round(session) or missing_episodes(ledger),
        next_step(ledger, folder),
    )
    return Message({"upload": number, "withdrawn": slots, "lapsed": lapsed, **ledger.standing.model_dump()}, text)


def _standing_upload(ledger: Ledger, number: int) -> Upload:
    if not 1 <= number <= len(ledger.uploads):
        raise InputError(f"There is no upload {number}. `twbr batch status` lists them.")
    if withdrawal := ledger.uploads[number - 1].withdrawal:
        raise InputError(f"Upload {number} was already withdrawn, at {withdrawal.time}.")
    return ledger.uploads[number - 1]


def _about_open_round(session: Session) -> str:
    ledger, controller = session.ledger, session.run.controller
    if (planned := ledger.open_round) is None:
        return ""
    deployed = {
        each.policy_hash for each in planned.plan.requests if each.purpose is Purpose.COLLECT and not each.prior
    }
    if not planned.plan.is_void(controller) and deployed.issubset(ledger.certificates):
        return lost_cover(planned, controller)
    return (
        f"Round {planned.number} is open, and its plan rested on that upload. Run no more of it: upload what you have "
        "with --close, so that it is learned from."
    )


def _was_used(ledger: Ledger, slot: int) -> bool:
    """An open round's episodes have reached neither the learner nor the controller."""
    return ledger.open_round is None or slot < ledger.open_round.slots[0].number


def _take_out(session: Session, upload: Upload, show: ShowProgress) -> list[str]:
    ledger, run = session.ledger, session.run
    judged = {entry.slot for entry in upload.entries if not entry.is_late and _was_used(ledger, entry.slot)}
    places = [(each.number, request) for each, slot, request in ledger.planned() if slot.number in judged]
    lapsed = run.withdraw(
        [episode for slot, episode in session.episodes(upload).items() if _was_used(ledger, slot)],
        rounds={number for number, _ in places},
        prior_rounds={number for number, request in places if request.prior is not None},
        earlier=session.policies,
    )
    kept = {slot: one for each in ledger.standing_uploads for slot, one in session.episodes(each).items()}
    plans = {slot.number: each.plan for each, slot, _ in ledger.planned()}
    if ledger.open_round is None:
        run.controller.settle()
    session.learner = session.new_learner()
    run.learn_again(session.learner, [(plans[at], kept[at]) for at in sorted(kept) if _was_used(ledger, at)], show)
    return lapsed
