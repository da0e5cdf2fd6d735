"""A place for results: a path that this machine can see, or an S3 URI."""

import os
import posixpath
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar
from urllib.parse import parse_qsl, quote

from pyarrow import ArrowInvalid, fs

from twbr_rllib.errors import InputError
from twbr_rllib.records.files import StorageError, naming_a_full_disk, write_atomically

S3_OPTIONS = ("endpoint_override", "scheme", "region")
SECONDS_OF_OUTAGE = 120.0  # how long a store that has answered before is waited for
# pyarrow retries for 6 s whatever AWS classes as transient, and reports a refusal at once. Both are a plain OSError
# with no errno, so the time that it took is what tells them apart.
_SECONDS_OF_A_REFUSAL = 3.0
# A write that is given up on can still land, over a later one. pyarrow's own 3 s are too few for a busy server.
_SECONDS_FOR_AN_ANSWER = 30.0

Store = tuple[str, str | None]  # a bucket, and the options that lead to it
# False for a store that was named in this process, until it answers. A worker is handed only stores that have.
_has_answered: dict[Store, bool] = {}

Result = TypeVar("Result")


@dataclass(frozen=True, order=True)
class Location:
    """A file or a folder. It never holds a credential, so it is safe to print, store and send to a worker."""

    path: str  # on S3, it starts with the bucket
    s3_options: str | None = None  # the URI's query; None for a local path

    @classmethod
    def of(cls, place: "Place") -> "Location":
        if isinstance(place, Location):
            return place
        uri = re.fullmatch(r"(s3(?=:/)|[a-z][\w+]+(?=://)):/+([^?]*)\??(.*)", str(place), re.IGNORECASE | re.DOTALL)
        if uri is None:
            return cls(os.path.expanduser(place))  # noqa: PTH111
        _check_uri(*uri.groups())
        location = cls(posixpath.normpath(uri[2]), uri[3])
        _has_answered.setdefault(location._store, False)
        return location

    def __truediv__(self, name: str) -> "Location":
        return replace(self, path=posixpath.join(self.path, name))

    def __str__(self) -> str:
        """`Location.of` reads it back."""
        return self.path if self.local else f"s3://{self.path}?{self.s3_options}".removesuffix("?")

    def __fspath__(self) -> str:
        if not self.local:
            raise InputError(f"{self} is on S3, and this needs a file on this machine. Copy the folder here first.")
        return self.path

    @property
    def local(self) -> Path | None:
        """None on S3."""
        return Path(self.path) if self.s3_options is None else None

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "Location":
        return replace(self, path=posixpath.dirname(self.path))

    def absolute(self) -> "Location":
        return Location(str(self.local.absolute())) if self.local else self

    def exists(self) -> bool:
        return self._info().type != fs.FileType.NotFound

    def is_dir(self) -> bool:
        return self._info().type == fs.FileType.Directory

    def modified_at(self) -> float | None:
        """In seconds, by the storage's own clock. None where there is no file."""
        nanoseconds = self._info().mtime_ns
        return None if nanoseconds is None else nanoseconds / 1e9

    def glob(self, pattern: str) -> list["Location"]:
        """The entries of this folder whose names match, in order."""
        found = self._do("list", lambda system, path: system.get_file_info(fs.FileSelector(path, allow_not_found=True)))
        return sorted(self / entry.base_name for entry in found if fnmatchcase(entry.base_name, pattern))

    def read_bytes(self) -> bytes:
        """One whole version of the file, also while it is being replaced. Raises FileNotFoundError."""
        while True:
            data = self._do("read", _read)
            if self.local or len(data) == self._info().size:  # S3 is asked for the size first, and then for the bytes
                return data

    def write_bytes(self, data: bytes, *, drafts: "Location | None" = None) -> None:
        """Atomic. Makes the folders above it. On a disk, its draft lies beside it or in `drafts`."""
        if self.local:
            self._do("write", lambda system, path: _write_file(Path(path), data, drafts))
        else:
            self._do("write", lambda system, path: _put(system, path, data))

    def mkdir(self) -> None:
        self._do("make", lambda system, path: system.create_dir(path))

    def unlink(self) -> None:
        """Removes the file, if it is there."""
        with suppress(FileNotFoundError):
            self._do("remove", lambda system, path: system.delete_file(path))

    def move(self, to: "Location") -> None:
        to.parent.mkdir()
        self._do("move", lambda system, path: system.move(path, to.absolute().path))

    @contextmanager
    def as_file(self) -> Iterator[Path]:
        """For a reader that needs a path: the file itself, or a copy that lasts as long as the block."""
        if self.local:
            yield self.local
            return
        with TemporaryDirectory() as scratch:
            Path(scratch, self.name).write_bytes(self.read_bytes())
            yield Path(scratch, self.name)

    @property
    def _store(self) -> Store:
        return self.path.partition("/")[0], self.s3_options

    def _info(self) -> fs.FileInfo:
        return self._do("reach", lambda system, path: system.get_file_info(path))

    def _do(self, verb: str, action: Callable[[fs.FileSystem, str], Result]) -> Result:
        try:
            if self.local:
                with naming_a_full_disk(self.local):
                    return action(fs.LocalFileSystem(), self.absolute().path)
            system = _s3(*self._store)
            return _outlasting_outages(self._store, lambda: action(system, self.path))
        except (OSError, ArrowInvalid) as error:
            if isinstance(error, FileNotFoundError) and verb in ("read", "remove"):
                raise
            cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else str(error).rstrip(".")
            check = "its permissions" if self.local else "the bucket, the endpoint and the AWS credentials"
            raise StorageError(f"Cannot {verb} {self}: {cause}. Check {check}, and run the command again.") from error


Place = Location | Path | str


def _check_uri(scheme: str, path: str, options: str) -> None:
    """No message repeats the URI, which may hold a secret."""
    if scheme.lower() != "s3":
        raise InputError(f"Results cannot be stored under {scheme}://. Give a path, or s3://BUCKET/FOLDER.")
    bucket = path.partition("/")[0]
    if ":" in bucket or re.search("@|%40", bucket + options):
        raise InputError(
            "The S3 URI holds a key, which Ray's logs and the list of processes would show. Take it out, and set "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    if not bucket or any(name not in S3_OPTIONS for name, _ in parse_qsl(options, keep_blank_values=True)):
        raise InputError(
            f"An S3 URI is s3://BUCKET/FOLDER, and takes only these options after a `?`: {', '.join(S3_OPTIONS)}. "
            "Credentials go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )


@cache
def _s3(bucket: str, options: str) -> fs.FileSystem:
    """With a delayed open, a small file is one request and not a multipart upload."""
    system = fs.FileSystem.from_uri(f"s3://{quote(bucket)}?allow_delayed_open=true&{options}".removesuffix("&"))[0]
    _, [settings] = system.__reduce__()  # a URI cannot set the timeout
    retries = fs.AwsDefaultS3RetryStrategy(max_attempts=8)  # its waits add up to those 6 s
    return fs.S3FileSystem(**settings | {"request_timeout": _SECONDS_FOR_AN_ANSWER, "retry_strategy": retries})


def _outlasting_outages(store: Store, request: Callable[[], Result]) -> Result:
    """A mistyped endpoint is refused soon, but a server that restarts does not end a night's sweep.

    A longer retry strategy in pyarrow would wait for both, and Ctrl-C could not interrupt it.
    """
    deadline = time.monotonic() + (SECONDS_OF_OUTAGE if _has_answered.get(store, True) else 0)
    while True:
        asked_at = time.monotonic()
        try:
            result = request()
        except FileNotFoundError:
            raise
        except OSError:
            if not asked_at + _SECONDS_OF_A_REFUSAL < time.monotonic() < deadline:
                raise
            time.sleep(2)
        else:
            _has_answered[store] = True
            return result


def _read(system: fs.FileSystem, path: str) -> bytes:
    with system.open_input_file(path) as file:
        return file.read()


def _put(system: fs.FileSystem, path: str, data: bytes) -> None:
    """An object appears whole or not at all."""
    with system.open_output_stream(path, compression=None) as file:
        file.write(data)


def _write_file(path: Path, data: bytes, drafts: Location | None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, data, drafts=drafts.path if drafts else None)
