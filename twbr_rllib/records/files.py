"""Writing files so that no reader ever sees half of one."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft path that becomes `path` on success. Its name starts with a dot, which parquet readers skip."""
    draft = path.with_name(f".{uuid.uuid4().hex}-{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def build_once(folder: Path, build: Callable[[Path], None]) -> Path:
    """A cache entry. Of all processes that ask for `folder`, one calls `build` to fill it, and the others wait."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                with TemporaryDirectory(dir=folder.parent, prefix=".draft-") as scratch:
                    draft = Path(scratch) / folder.name
                    draft.mkdir()
                    build(draft)
                    draft.rename(folder)
    return folder
