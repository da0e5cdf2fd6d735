"""`twbr batch record`: taking an upload in, and closing the round when it is whole."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from twbr_rllib.bounds.student import STUDENT
from twbr_rllib.control.gate import HARM_DELTA
from twbr_rllib.errors import InputError
from twbr_rllib.experiments.batch import store
from twbr_rllib.experiments.batch.folder import BatchFolder
from twbr_rllib.experiments.batch.intake import Intake, take_in
from twbr_rllib.experiments.batch.ledger import Ledger, Round, Upload
from twbr_rllib.experiments.batch.logs import read_logs
from twbr_rllib.experiments.batch.status import missing_episodes, next_step, standing_sentence
from twbr_rllib.experiments.batch.timing import require_same_timing, timing_notes, timing_of, usual_timing
from twbr_rllib.experiments.batch.wording import Message, counted, listed, numbered, paragraphs
from twbr_rllib.records.progress import ShowProgress
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.data import DataSettings
from twbr_rllib.settings.keys import Values, merge
from twbr_rllib.settings.paths import file_hash
from twbr_rllib.settings.validation import validated

_READING_KEYS = {"columns", "reward", "normalised_actions", "allow_pickle"}


def record(
    folder: BatchFolder,
    files: Sequence[str],
    reading: Values,
    show: ShowProgress,
    *,
    close: bool,
    system_changed: bool,
    same_lag: bool,
) -> Message:
    """`reading` holds the keys under `data` in which these files differ from the old data."""
    with folder.changing() as (ledger, draft):
        if not (files or close or system_changed):
            raise InputError("Name the log files, or give --close to end the round with what it has.")
        if (planned := ledger.open_round) is None and (close or not ledger.rounds):
            raise InputError(f"No round is open. Plan one with `twbr batch propose {folder.path}`.")
        if system_changed:
            ledger.uploads_before_change = len(ledger.uploads) + bool(files)  # the change may lie within these
        store.load_kept_code(folder, ledger)
        upload, intake, notes = None, Intake(), []
        if files:
            usual = usual_timing(ledger)
            upload, intake = _accept(folder, ledger, _how_to_read(ledger, files, reading))
            if not system_changed:
                _require_same_reward(ledger, upload)
                require_same_timing(intake.logs, upload.timing, usual, same_lag=same_lag)
            store.save_rows(
                draft, store.upload_name(upload), Transitions.concatenate([log.rows for log in intake.logs])
            )
            ledger.uploads.append(upload)
            notes = timing_notes(intake.logs, upload.timing, usual, ledger.old_timing)
            notes += _rewarded_failures(ledger, upload)
        closes = planned is not None and (close or system_changed or not ledger.missing(planned))
        if closes or system_changed or any(entry.is_late for entry in intake.entries):
            from twbr_rllib.experiments.batch.closing import advance  # torch is slow to load

            fresh = [log.rows for log in intake.logs]
            notes += advance(folder, ledger, draft, fresh, show, closes=closes, system_changed=system_changed)
    return _describe(folder, ledger, planned, upload, intake, notes)


def _how_to_read(ledger: Ledger, files: Sequence[str], reading: Values) -> DataSettings:
    if unknown := reading.keys() - _READING_KEYS:
        raise InputError(f"`data.{min(unknown)}` does not say how to read a log. Name the files as arguments.")
    stored = ledger.settings.data.model_dump(include=_READING_KEYS)
    return validated(DataSettings, merge(stored, reading, {"paths": list(files)}, hint=DataSettings))


def _accept(folder: BatchFolder, ledger: Ledger, data: DataSettings) -> tuple[Upload, Intake]:
    needs_costs, paths = ledger.settings.gate.max_cost is not None, [_as_typed(path) for path in data.files()]
    logs = [log for path in paths for log in read_logs(path, data, ledger.system, needs_costs=needs_costs)]
    intake = take_in(logs, folder, ledger)
    upload = Upload(
        number=len(ledger.uploads) + 1,
        files={str(path): file_hash(path) for path in paths if path.is_file()},
        entries=intake.entries,
        timing=timing_of(intake.logs),
        reward=data.reward,
    )
    return upload, intake


def _require_same_reward(ledger: Ledger, upload: Upload) -> None:
    """Or a candidate could pass a bar that was set on another scale."""
    if other := next((each for each in ledger.comparable_uploads if each.reward != upload.reward), None):
        new, old = (each.reward or "the logs themselves" for each in (upload, other))
        raise InputError(
            f"The upload is refused: its rewards would come from {new}, and those of upload {other.number} came from "
            f"{old}. A certificate compares returns of one reward. Give data.reward={other.reward or 'null'} or, if "
            "the change is to stay, add --system-changed: every certificate then lapses."
        )


def _as_typed(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _rewarded_failures(ledger: Ledger, upload: Upload) -> list[str]:
    """Where rewards are negative, a policy can raise its return by falling early."""
    fallen = [entry for entry in upload.entries if entry.failed and not entry.aborted]
    others = [entry.episode_return for entry in ledger.entries().values() if not entry.failed]
    if not (fallen and others) or fmean(entry.episode_return for entry in fallen) <= fmean(others):
        return []
    return [
        f"Warning: the failures, {numbered(entry.slot for entry in fallen)}, have a higher mean return than the "
        "episodes that did not fail, so failing may help a candidate to pass. Give a failure a penalty in the reward, "
        "or set gate.max_failure_rate. If they reached a goal, mark that in a column `success`."
    ]


def _describe(
    folder: BatchFolder, ledger: Ledger, planned: Round | None, upload: Upload | None, intake: Intake, notes: list[str]
) -> Message:
    entries, result = intake.entries, planned and planned.result
    slots = {
        "recorded": sorted(entry.slot for entry in entries),
        "aborted": sorted(entry.slot for entry in entries if entry.aborted),
        "late": sorted(entry.slot for entry in entries if entry.is_late),
        "missing": [slot.number for slot in ledger.missing(planned)] if planned else [],
    }
    alarm = _early_alarm(ledger, planned) if planned and not result else None
    facts: dict[str, Any] = {"round": planned and planned.number, "upload": upload and upload.number, **slots}
    facts |= {"repeats": intake.repeats, "closed": bool(result), "stop_candidate": bool(alarm), "notices": notes}
    facts |= {"verdict": None, **(result or {}), **ledger.standing.model_dump()}
    text = paragraphs(
        f"Upload {upload.number} holds {numbered(slots['recorded'])}. The actions are the planned ones."
        if upload
        else "",
        f"Skipped {counted(len(intake.repeats), 'repeat')}:\n{listed(intake.repeats)}" if intake.repeats else "",
        f"Stopped early, and so counted as failed: {numbered(slots['aborted'])}." if slots["aborted"] else "",
        f"Too late for a verdict, and only learned from: {numbered(slots['late'])}." if slots["late"] else "",
        *notes,
        alarm or "",
        result["statement"] if result else "",
        missing_episodes(ledger) or standing_sentence(ledger),
        next_step(ledger, folder),
    )
    return Message(facts, text)


def _early_alarm(ledger: Ledger, planned: Round) -> str | None:
    """Stopping a candidate early is always safe, and spares the system the rest of its episodes."""
    if planned.plan.gate is None or planned.floor is None:
        return None
    entries, place = ledger.entries(), len(planned.plan.requests) - 1
    own = [entries[slot.number] for slot in planned.slots if slot.request == place and slot.number in entries]
    returns = [entry.episode_return for entry in own if not entry.aborted]
    if len(returns) < 2 or (upper := STUDENT.upper(returns, HARM_DELTA)) >= planned.floor:
        return None
    return (
        f"STOP RUNNING THE CANDIDATE. After {len(returns)} episodes its return is at most {upper:.5g}, and the floor "
        f"is about {planned.floor:.5g}. End the round with --close."
    )
