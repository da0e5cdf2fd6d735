"""Writing files so that no reader ever sees half of one."""

import errno
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from twbr_rllib.errors import InputError


class StorageError(InputError):
    """The disk is full, or the storage cannot be reached. That is no run's fault, so none is marked as failed."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft path that becomes `path` on success. Its name starts with a dot, which parquet readers skip."""
    draft = path.with_name(f".{uuid.uuid4().hex}-{path.name}")
    try:
        with naming_a_full_disk(path):
            yield draft
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def build_once(folder: Path, build: Callable[[Path], None]) -> Path:
    """A cache entry. Of all processes that ask for `folder`, one calls `build` to fill it, and the others wait."""
    if not folder.exists():
        with naming_a_full_disk(folder):
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{folder}.lock"):
                if not folder.exists():
                    _build(folder, build)
    return folder


@contextmanager
def naming_a_full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise StorageError(
            f"Cannot write {path}: the disk is full ({os.strerror(error.errno)}). What was written before is intact. "
            "Free some space, and run the command again."
        ) from error


def _build(folder: Path, build: Callable[[Path], None]) -> None:
    with TemporaryDirectory(dir=folder.parent, prefix=".draft-") as scratch:
        draft = Path(scratch) / folder.name
        draft.mkdir()
        build(draft)
        draft.rename(folder)
