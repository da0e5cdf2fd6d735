"""The files that settings name, and the cache: finding them, and naming them by content."""

import glob
import hashlib
import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import cloudpickle
import platformdirs
from pydantic_core import to_jsonable_python

from twbr_rllib.errors import InputError

MAX_FILE_GIGABYTES = 32


def under(folder: Path, path: str) -> str:
    return str((folder / Path(path).expanduser()).absolute())


def matches_under(folder: Path, pattern: str) -> list[str]:
    """The files that `pattern` names, in order. Where none match, the pattern itself, for its reader to refuse."""
    literal = under(folder, pattern)
    if Path(literal).exists():
        return [literal]
    # Brackets are more often part of a name, as in `logs [2024]`, than a set of characters.
    root = next(parent for parent in Path(literal).parents if parent.is_dir())
    rest = str(Path(literal).relative_to(root))
    for wanted in (rest.replace("[", "[[]"), rest):
        if found := glob.glob(wanted, root_dir=root, recursive=True):  # noqa: PTH207
            return [str(root / path) for path in sorted(found)]
    return [literal]


def require_file(path: Path) -> None:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path; in a sweep file, it starts at that file's folder.")
    if not path.is_file():
        raise InputError(f"{path} is not a file. For the files in a folder, name them or give a pattern.")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path} cannot be read. Check its permissions.")
    if path.stat().st_size > MAX_FILE_GIGABYTES * 10**9:
        raise InputError(f"{path} is over the limit of {MAX_FILE_GIGABYTES} GB for one file. Use a part of it.")


def first_bytes(path: Path) -> bytes:
    """The start of a file that should hold data. Refuses one that cannot, whatever its format."""
    require_file(path)
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise InputError(f"{path} is empty. Copy or record it again.")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository.")
    return start


def file_stamp(path: Path) -> tuple[int, ...]:
    """Changes whenever the file does, and costs no read."""
    require_file(path)
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def file_hash(path: Path) -> str:
    """A hash of the content. A process reads an unchanged file once, however many runs name it."""
    return _hash_at(path.absolute(), file_stamp(path))


@lru_cache(maxsize=4096)
def _hash_at(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def default_cache_dir() -> Path:
    return Path(os.environ.get("TWBR_CACHE_DIR") or platformdirs.user_cache_dir("twbr")).absolute()


def content_key(*parts: Any) -> str:
    """A short hash of settings, dataclasses and plain values, whatever the order of their keys."""
    return hashlib.sha256(json.dumps(plain(parts), sort_keys=True).encode()).hexdigest()[:16]


def plain(value: Any) -> Any:
    """As JSON holds it. From Python, `env_config` may hold any object, which is then named by its content."""
    return to_jsonable_python(value, fallback=_named_by_content)


def _named_by_content(value: Any) -> str:
    return f"<{type(value).__qualname__} {hashlib.sha256(cloudpickle.dumps(value)).hexdigest()[:16]}>"
