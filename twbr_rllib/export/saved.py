"""A run's tables and policy as one file beside RLlib's checkpoint, so that exporting needs no Ray, data or system."""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from twbr_rllib.checkpoints.file import ALGORITHM_FILE, CHECKSUM_END
from twbr_rllib.errors import InputError
from twbr_rllib.loop.run import Run
from twbr_rllib.records.folder import ResultsFolder, SavedResults
from twbr_rllib.records.rows import RunIdentity
from twbr_rllib.records.tables import amend_run
from twbr_rllib.sweep.recorder import Recorder

FILE_NAME = "results.zip"
_IN_PYTHON = "TWBR.from_checkpoint(path).export_policy_model(folder)"


def pack(run: Run, identity: RunIdentity, checksum: bytes) -> bytes:
    """As if the run ended now. `checksum` ties the file to one checkpoint."""
    run.require_whole()
    content = io.BytesIO()
    with TemporaryDirectory() as scratch, zipfile.ZipFile(content, "w") as archive:
        Recorder(scratch, identity).write_as_finished(run)
        if not run.done:
            early = f"The run had not ended: this is the policy that it had deployed at step {run.steps:,}."
            amend_run(scratch, identity.run_id, notices="\n".join([*run.notices, early]))
        for file in Path(scratch).glob("*/*"):
            archive.write(file, file.relative_to(scratch))
        archive.comment = checksum.hex().encode()
    return content.getvalue()


@contextmanager
def unpacked(data: bytes) -> Iterator[ResultsFolder]:
    with TemporaryDirectory() as scratch, zipfile.ZipFile(io.BytesIO(data)) as archive:
        archive.extractall(scratch)
        folder = SavedResults(scratch)
        if any(json.loads(run["settings"])["linear"]["enabled"] for run in folder.runs().values()):
            raise InputError("A linear policy has no ONNX form. Use the algorithm's `deployed_policy`.")
        yield folder


@contextmanager
def results_in(folder: ResultsFolder) -> Iterator[ResultsFolder]:
    """The folder itself, unless `save_to_path` wrote it."""
    checkpoint, file = folder.path / ALGORITHM_FILE, folder.path / FILE_NAME
    if folder.has_tables or not checkpoint.exists():
        yield folder
        return
    data = file.read_bytes() if file.exists() else b""
    if not _is_whole(data, checkpoint.read_bytes()[:CHECKSUM_END]):
        raise InputError(
            f"{folder.path} has no intact {FILE_NAME} of this checkpoint, as when it is from an earlier release or "
            f"from before the first train(). Export it in Python: {_IN_PYTHON}"
        )
    with unpacked(data) as results:
        yield results


def _is_whole(data: bytes, checksum: bytes) -> bool:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return archive.comment == checksum.hex().encode() and archive.testzip() is None
    except zipfile.BadZipFile:
        return False
