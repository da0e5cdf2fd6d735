"""A batch folder on disk. A command changes all of its files or none, and only one command works on it at a time."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from twbr_rllib.batch.ledger import FORMAT_VERSION, Ledger
from twbr_rllib.batch.version1 import upgraded
from twbr_rllib.errors import InputError
from twbr_rllib.records.files import FormatError, check_format_version, naming_a_full_disk

LEDGER = "batch.json"
_DRAFT, _COMMITTED, _LOCK = ".draft", ".committed", ".lock"


@dataclass(frozen=True)
class BatchFolder:
    """It is a results folder too, with one run."""

    path: Path

    @property
    def exists(self) -> bool:
        return os.path.isfile(self.path / LEDGER)  # noqa: PTH113  `Path.is_file` raises for a name that is too long

    def round(self, number: int) -> Path:
        return self.path / "rounds" / str(number)

    def state(self, name: str) -> Path:
        return self.path / "state" / name

    def ledger(self) -> Ledger:
        """For a command that only reads."""
        self._require_ledger()
        if (self.path / _COMMITTED).exists():
            with FileLock(self.path / _LOCK):
                self._finish_commit()
        return self._read_ledger()

    def write_ledger(self, ledger: Ledger) -> None:
        (self.path / LEDGER).write_text(ledger.model_dump_json(indent=1) + "\n", encoding="utf-8")

    @contextmanager
    def changing(self) -> Iterator[tuple[Ledger, "BatchFolder"]]:
        """Yields the ledger, and a draft whose files replace this folder's if the block ends well.

        One rename commits the draft. If the command is killed while it then moves the files, the next one finishes.
        """
        self._require_ledger()
        with self._locked(), naming_a_full_disk(self.path):
            self._finish_commit()
            ledger, draft = self._read_ledger(), BatchFolder(self.path / _DRAFT)
            shutil.rmtree(draft.path, ignore_errors=True)
            draft.state("").mkdir(parents=True)
            try:
                yield ledger, draft
                draft.write_ledger(ledger)
                draft.flush()
                draft.path.rename(self.path / _COMMITTED)
            finally:
                shutil.rmtree(draft.path, ignore_errors=True)
            self._finish_commit()

    def flush(self) -> None:
        """So that a power cut after the commit finds every file whole."""
        for path in _files(self.path):
            with path.open("rb+") as file:
                os.fsync(file.fileno())

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            lock = FileLock(self.path / _LOCK, timeout=0).acquire()
        except Timeout as error:
            raise InputError(f"Another command is working on {self.path}. Run this one when it has ended.") from error
        except OSError as error:
            raise InputError(f"Cannot write in {self.path}: {error.strerror}. Work on a copy of it.") from error
        with lock:
            yield

    def _finish_commit(self) -> None:
        committed = self.path / _COMMITTED
        for file in _files(committed):
            place = self.path / file.relative_to(committed)
            place.parent.mkdir(parents=True, exist_ok=True)
            file.replace(place)
        shutil.rmtree(committed, ignore_errors=True)

    def _require_ledger(self) -> None:
        if not self.exists:
            raise InputError(f"{self.path} has no {LEDGER}. Give the folder that `twbr batch init` wrote.")

    def _read_ledger(self) -> Ledger:
        path = self.path / LEDGER
        try:
            content = json.loads(path.read_bytes())
            check_format_version(path, content["format_version"], FORMAT_VERSION)
            return Ledger.model_validate(upgraded(content) if content["format_version"] == 1 else content)
        except FormatError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged, or was edited. Restore the whole folder from a copy.") from error


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())
