"""The command that follows a finished run, ready to be pasted into a shell."""

import json
import shlex
from pathlib import Path

from twbr_rllib.records.folder import ResultsFolder, Row
from twbr_rllib.records.rows import Answer


def next_command(folder: ResultsFolder, run: Row) -> str | None:
    """None where there is nothing to certify, and no certified policy that has an ONNX form."""
    if run["answer"] == Answer.BETTER_SO_FAR:
        return certify_command(folder, run)
    if run["answer"] == Answer.KEEP_CONTROLLER:
        return None
    if not folder.policy(run["run_id"]).exists() or json.loads(run["settings"])["linear"]["enabled"]:
        return None
    return shlex.join(["twbr", "export", _as_typed(folder), run["run_id"], "--out", "deploy"])


def certify_command(folder: ResultsFolder, run: Row) -> str:
    if is_batch_folder(folder):
        return batch_certify_command(folder)
    return shlex.join(["twbr", "certify", _as_typed(folder), run["run_id"]])


def batch_certify_command(folder: ResultsFolder) -> str:
    return shlex.join(["twbr", "batch", "propose", _as_typed(folder), "--certify"])


def is_batch_folder(folder: ResultsFolder) -> bool:
    from twbr_rllib.batch.folder import BatchFolder  # slow to import, and `twbr status` seldom needs it

    return folder.path.local is not None and BatchFolder(folder.path.local).exists


def _as_typed(folder: ResultsFolder) -> str:
    """From the working folder, if it lies below that and would not be read as an option or a home folder."""
    path = folder.path.absolute()
    if path.local and path.local.is_relative_to(Path.cwd()):
        relative = str(path.local.relative_to(Path.cwd()))
        if not relative.startswith(("-", "~")):
            return relative
    return str(path)
