"""`twbr batch record`: taking an upload in, and closing the round when it is whole."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from twbr_rllib.batch import store
from twbr_rllib.batch.folder import BatchFolder
from twbr_rllib.batch.intake import Intake, take_in
from twbr_rllib.batch.ledger import Ledger, Round, Upload
from twbr_rllib.batch.logs import read_logs
from twbr_rllib.batch.status import missing_episodes, next_step, where_it_stands
from twbr_rllib.batch.stops import STOP, alarm
from twbr_rllib.batch.timing import require_same_timing, timing_notes, timing_of, usual_timing
from twbr_rllib.batch.wording import Message, counted, listed, numbered, paragraphs
from twbr_rllib.data.summary import columns_note
from twbr_rllib.errors import InputError
from twbr_rllib.policies.onnx_file import has_a_graph, is_self_contained
from twbr_rllib.policies.residual import limits_of
from twbr_rllib.records.messages import ShowProgress
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.data import DataSettings
from twbr_rllib.settings.keys import Values, merge
from twbr_rllib.settings.paths import file_hash
from twbr_rllib.settings.schema import validated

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
        closes = planned is not None and (close or system_changed or not ledger.missing(planned))
        if closes or system_changed or any(entry.is_late for entry in intake.entries):
            from twbr_rllib.batch.closing import advance  # torch is slow to load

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
    policies = store.kept_policies(folder, ledger)
    planned = [policies[request.policy_hash] for _, _, request in ledger.planned()]
    needs_commands = any(has_a_graph(policy) and not is_self_contained(policy) for policy in planned)
    limits = limits_of(policies[next(iter(ledger.priors.values()))]) if ledger.settings.limits.are_declared else None
    read = partial(read_logs, needs_costs=needs_costs, needs_commands=needs_commands, limits=limits)
    intake = take_in([log for path in paths for log in read(path, data, ledger.system)], folder, ledger, policies)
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
    aborted = [entry.source for entry in entries if entry.aborted]
    stop = bool(alarm(ledger)) or any(note.startswith(STOP) for note in notes)
    facts: dict[str, Any] = {"round": planned and planned.number, "upload": upload and upload.number, **slots}
    facts |= {"repeats": intake.repeats, "closed": bool(result), "stop_candidate": stop, "notices": notes}
    facts |= {"verdict": None, **(result or {}), **ledger.standing.model_dump()}
    text = paragraphs(
        f"Upload {upload.number} holds {numbered(slots['recorded'])}. The actions are the planned ones."
        if upload
        else "",
        columns_note(intake.logs[0].columns, "the logs") if intake.logs else "",
        f"Skipped {counted(len(intake.repeats), 'repeat')}:\n{listed(intake.repeats)}" if intake.repeats else "",
        f"Stopped early, and so counted as failed: {', '.join(aborted)}." if aborted else "",
        f"Too late for a verdict, and only learned from: {numbered(slots['late'])}." if slots["late"] else "",
        *notes,
        result["statement"] if result else "",
        *([missing_episodes(ledger)] if ledger.open_round else where_it_stands(ledger)),
        next_step(ledger, folder),
    )
    return Message(facts, text)
