"""`twbr batch status`: where a folder stands."""

from collections import defaultdict

from twbr_rllib.experiments.batch.folder import BatchFolder
from twbr_rllib.experiments.batch.ledger import Ledger, Round, Upload
from twbr_rllib.experiments.batch.wording import Message, counted, numbered, paragraphs, table
from twbr_rllib.records.rows import Verdict


def status(folder: BatchFolder) -> Message:
    ledger = folder.ledger()
    planned, standing = ledger.open_round, ledger.standing
    facts = standing.model_dump() | {
        "open_round": planned and planned.number,
        "missing": [slot.number for slot in ledger.missing(planned)] if planned else [],
        "rounds": [
            {"round": each.number, **each.options.model_dump(), **(each.result or {})} for each in ledger.rounds
        ],
        "uploads": [
            upload.model_dump(exclude={"entries"}) | {"episodes": sorted(entry.slot for entry in upload.entries)}
            for upload in ledger.uploads
        ],
    }
    rounds = [("Round", "Episodes", "Candidate's return", "Verdict"), *(_round(each, ledger) for each in ledger.rounds)]
    uploads = [("Upload", "Time", "Files", "Holds"), *map(_upload, ledger.uploads)]
    spent = (
        f"{standing.delta_spent:.3g} of a delta of {ledger.settings.gate.delta:g} is spent, and there is room for "
        f"{counted(standing.episodes_left, 'more episode')}."
    )
    text = paragraphs(
        *(table(rows) for rows in (rounds, uploads) if len(rows) > 1),
        f"{standing_sentence(ledger)} {spent}",
        missing_episodes(ledger),
        next_step(ledger, folder),
    )
    return Message(facts, text)


def standing_sentence(ledger: Ledger) -> str:
    standing = ledger.standing
    label = ledger.label(standing.deployed)
    if not any(each.result for each in ledger.rounds):
        return "No prior has been measured yet."
    if standing.deployed in ledger.priors.values():
        return f"The deployed policy is {label}, unchanged."
    return f"The deployed policy is {label}, which is certified."


def missing_episodes(ledger: Ledger) -> str:
    if (planned := ledger.open_round) is None:
        return ""
    by_policy = defaultdict(list)
    for slot in ledger.missing(planned):
        by_policy[ledger.label(planned.plan.requests[slot.request].policy_hash)].append(slot.number)
    lacks = "; ".join(f"{numbered(numbers)}, of {label}" for label, numbers in by_policy.items())
    return (
        f"Round {planned.number} is open, and is MISSING {lacks}. Upload them, also if they went badly. A round that "
        "is closed without them, by --close, certifies nothing."
    )


def next_step(ledger: Ledger, folder: BatchFolder) -> str:
    if ledger.open_round:
        return f"Next: twbr batch record {folder.path} FILE..."
    if ledger.standing.episodes_left == 0:
        return f"No round is left. Next: twbr export {folder.path} --out DIR"
    return f"Next: twbr batch propose {folder.path}"


def _round(planned: Round, ledger: Ledger) -> tuple[str, ...]:
    result, candidate = planned.result, planned.plan.requests[-1].policy_hash
    episodes = f"{len(planned.slots) - len(ledger.missing(planned))} of {len(planned.slots)}"
    if result is None or planned.plan.gate is None:
        return str(planned.number), episodes, "", "open" if result is None else "no candidate"
    mean, verdict = result["mean_returns"][-1], result["verdict"] or "none"
    lapsed = verdict == Verdict.PASS and candidate not in ledger.certificates
    return str(planned.number), episodes, "" if mean is None else f"{mean:.5g}", verdict + ", lapsed" * lapsed


def _upload(upload: Upload) -> tuple[str, ...]:
    first, *others = upload.files or ["a folder"]
    withdrawn = f"; WITHDRAWN: {upload.withdrawal.reason}" if upload.withdrawal else ""
    files = first + f" and {len(others)} more" * bool(others)
    return str(upload.number), upload.time[:16], files, numbered(entry.slot for entry in upload.entries) + withdrawn
