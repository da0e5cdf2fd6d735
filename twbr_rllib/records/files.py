"""What all our files share: no reader ever sees half of one, and a format that this release cannot read is refused."""

import errno
import os
import posixpath
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, BinaryIO

from filelock import FileLock

from twbr_rllib.errors import InputError

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem


class StorageError(InputError):
    """The disk is full, or the storage cannot be reached. That is no run's fault, so none is marked as failed."""


class FormatError(InputError):
    """The file may be sound, but this release does not know its format."""


def check_format_version(file: object, found: int | None, latest: int, *, release: str | None = None) -> None:
    """Every version up to `latest` can be read. `file` is what the message calls it, and `release` is what wrote it."""
    if found is None:
        raise FormatError(
            f"{file} has format version none; this release reads up to {latest}. Give the file as twbr wrote it."
        )
    if found > latest:
        raise FormatError(
            f"{file} has format version {found}, from a later release{f' ({release})' if release else ''}; this one "
            f"reads up to {latest}. Upgrade twbr-rllib."
        )


def write_atomically(
    path: str | Path,
    content: bytes | Callable[[BinaryIO], object],
    filesystem: "FileSystem | None" = None,
    *,
    drafts: str | None = None,
) -> None:
    """Writes a draft, and renames it once it is whole. For a large file, `content` is a function that fills it.

    The draft lies beside the file, or in the folder `drafts` on the same disk.
    """
    folder, name = posixpath.split(path)
    draft = posixpath.join(drafts or folder, f".{uuid.uuid4().hex}-{name}.draft")  # which *.parquet does not match
    try:
        with naming_a_full_disk(Path(path)):
            with filesystem.open_output_stream(draft) if filesystem else Path(draft).open("wb") as file:
                content(file) if callable(content) else file.write(content)
                if not filesystem:
                    file.flush()
                    os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
            (filesystem.move if filesystem else os.replace)(draft, str(path))
    finally:
        with suppress(FileNotFoundError):
            (filesystem.delete_file if filesystem else os.unlink)(draft)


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
        try:
            draft.rename(folder)
        except OSError as error:  # where a lock holds only on its own node, another node may have been first
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
