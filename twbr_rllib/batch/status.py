"""`twbr batch status`: where a folder stands."""

from collections import defaultdict

from twbr_rllib.batch.folder import BatchFolder
from twbr_rllib.batch.ledger import Ledger, Round, Upload
from twbr_rllib.batch.stops import alarm, failures_so_far
from twbr_rllib.batch.wording import Message, counted, numbered, paragraphs, passed_how, table
from twbr_rllib.records.rows import Answer, Verdict


def status(folder: BatchFolder) -> Message:
    ledger = folder.ledger()
    if ledger.standing.answer is None:
        from twbr_rllib.batch.session import Session  # torch is slow to load

        ledger.standing = Session.resume(folder, ledger).standing()
    planned, standing = ledger.open_round, ledger.standing
    facts = standing.model_dump() | {
        "stop_candidate": bool(alarm(ledger)),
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
    heads = "Round", "Episodes", "Failures", "Candidate's return", "Verdict"
    rounds = [heads, *(_round(each, ledger) for each in ledger.rounds)]
    uploads = [("Upload", "Time", "Files", "Holds"), *map(_upload, ledger.uploads)]
    spent = (
        f"{standing.delta_spent:.3g} of a delta of {ledger.settings.gate.delta:g} is spent, and there is room for "
        f"{counted(standing.episodes_left, 'more episode')}."
    )
    text = paragraphs(
        *(table(rows) for rows in (rounds, uploads) if len(rows) > 1),
        spent,
        *where_it_stands(ledger),
        missing_episodes(ledger),
        next_step(ledger, folder),
    )
    return Message(facts, text)


def where_it_stands(ledger: Ledger) -> list[str]:
    """Paragraphs: what is deployed, the failures and the balance; and the plain answer."""
    standing = ledger.standing
    if not any(each.result for each in ledger.rounds):
        return ["No prior has been measured yet."]
    how = "unchanged" if standing.deployed in ledger.priors.values() else passed_how(certified=standing.certified)
    failures = "No episode has failed."
    if standing.failures:
        own = "" if standing.candidate_failures is None else f", of which candidates had {standing.candidate_failures}"
        failures = f"Failures so far: {standing.failures}{own}."
    balance = "" if standing.balance is None else f" The account's balance is {standing.balance:.5g}."
    return [
        f"The deployed policy is {ledger.label(standing.deployed)}, {how}. {failures}{balance}",
        standing.conclusion or "",
    ]


def missing_episodes(ledger: Ledger) -> str:
    """Once the candidate has to be stopped, its episodes are no longer asked for."""
    if (planned := ledger.open_round) is None:
        return ""
    stop, by_policy = alarm(ledger), defaultdict(list)
    for slot in ledger.missing(planned):
        request = planned.request_of(slot)
        if not (stop and request.purpose.is_a_candidates):
            by_policy[ledger.label(request.policy_hash)].append(slot.number)
    lacks = "; ".join(f"{numbered(numbers)}, of {label}" for label, numbers in by_policy.items())
    if stop:
        return stop + f" Still to run: {lacks}." * bool(lacks)
    failed = f" Failures in it so far: {count}." if (count := failures_so_far(ledger, planned)) else ""
    return (
        f"Round {planned.number} is open, and is MISSING {lacks}. Upload them, also if they went badly. Where a "
        "policy has no noise, its logs are numbered as they come, so only the count matters. A round that is closed "
        f"without them, by --close, certifies nothing.{failed}"
    )


def next_step(ledger: Ledger, folder: BatchFolder) -> str:
    standing, propose = ledger.standing, f"twbr batch propose {folder.path}"
    if ledger.open_round:
        return f"Next: twbr batch record {folder.path} FILE...{' --close' * bool(alarm(ledger))}"
    if standing.answer is Answer.BETTER_SO_FAR:
        if standing.episodes_left == 0:
            return f"No round is left, but this plans just those episodes. Next: {propose} --certify"
        return f"To run just those episodes: {propose} --certify\nTo go on learning as well: {propose}"
    if standing.episodes_left == 0 or standing.why_no_candidates:
        ended = "No later round would have a candidate" if standing.episodes_left else "No round is left"
        return f"{ended}. Next: twbr export {folder.path} --out DIR"
    return f"Next: {propose}"


def _round(planned: Round, ledger: Ledger) -> tuple[str, ...]:
    result, last = planned.result, planned.plan.requests[-1]
    episodes = f"{len(planned.slots) - len(ledger.missing(planned))} of {len(planned.slots)}"
    failures = result["round_failures"] if result else failures_so_far(ledger, planned)
    start = str(planned.number), episodes, str(failures)
    if result is None or not last.purpose.is_a_candidates:
        return *start, "", "open" if result is None else "no candidate"
    mean, verdict = result["mean_returns"][-1], result["verdict"] or ("none" if planned.plan.gate else "trials only")
    if verdict == Verdict.PASS:
        verdict += ", approximate" * (not result["gate"]["guaranteed"])
        verdict += ", lapsed" * (last.policy_hash not in ledger.certificates)
    return *start, "" if mean is None else f"{mean:.5g}", verdict


def _upload(upload: Upload) -> tuple[str, ...]:
    first, *others = upload.files or ["a folder"]
    withdrawn = f"; WITHDRAWN: {upload.withdrawal.reason}" if upload.withdrawal else ""
    files = first + f" and {len(others)} more" * bool(others)
    return str(upload.number), upload.time[:16], files, numbered(entry.slot for entry in upload.entries) + withdrawn
