"""One driver for each run, on any storage: it needs only that a file which has been written is listed.

A driver writes its lock and then looks for a rival's, so of two that race at least one backs off. It also rewrites a
heartbeat file. The locks of a driver whose heartbeat has stopped are removed, which also silences its trials.
"""

import hashlib
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

from twbr_rllib.errors import InputError
from twbr_rllib.records.files import StorageError
from twbr_rllib.records.folder import ResultsFolder
from twbr_rllib.records.storage import Location

SECONDS_BETWEEN_HEARTBEATS = 10.0
SECONDS_UNTIL_DEAD = 90.0  # NFS may show a file's age a minute late

_HEARTBEAT = "heartbeat"


class LostLockError(StorageError):
    """The run is no longer this process's to write."""


@dataclass(frozen=True)
class Lock:
    file: Location

    def require(self) -> None:
        if not self.file.exists():
            raise LostLockError(
                f"The lock {self.file} is gone. Another driver takes a run over once this one has been silent for "
                f"{SECONDS_UNTIL_DEAD:g} s, as when its machine sleeps. Run the command again."
            )

    def release(self) -> None:
        self.file.unlink()


class Driver:
    """This process, among all that write to one folder. Its files are named DRIVER.WHAT, with no other dot."""

    def __init__(self, folder: ResultsFolder, note: bytes) -> None:
        self._locks, self._note = folder.locks, note
        self._id = f"{_machine()}-{os.getpid()}-{uuid.uuid4().hex[:8]}"

    def beat(self) -> None:
        _heartbeat(self._locks, self._id).write_bytes(self._note)

    def try_lock(self, name: str) -> Lock | None:
        """None while a living driver holds it. Each lock is a new file, so an earlier holder never has it back."""
        lock = Lock(self._locks / f"{self._id}.{name}-{uuid.uuid4().hex[:8]}")
        lock.file.write_bytes(b"")
        if self._living_others(f"{name}-*", now=lock.file.modified_at()):
            lock.release()
            return None
        return lock

    def require_lock(self, run_id: str) -> Lock:
        if not (lock := self.try_lock(run_id)):
            raise InputError(
                f"Another command is running this cell in {self._locks.parent}. Wait for it to end. If it has died, "
                f"its lock lapses within {SECONDS_UNTIL_DEAD:g} s."
            )
        return lock

    @contextmanager
    def waiting_for(self, name: str) -> Iterator[None]:
        while not (lock := self.try_lock(name)):
            time.sleep(random.uniform(0.1, 1))
        try:
            yield
        finally:
            lock.release()

    def notes_of_others(self) -> Iterator[bytes]:
        for driver in self._living_others("*", now=_heartbeat(self._locks, self._id).modified_at()):
            with suppress(FileNotFoundError):
                yield _heartbeat(self._locks, driver).read_bytes()

    def leave(self) -> None:
        self._remove(self._id)

    def _living_others(self, what: str, now: float | None) -> set[str]:
        """Removes the files of the dead. `now` is by the storage's clock, since those of two machines may differ."""
        drivers = _drivers(self._locks, what) - {self._id}
        dead = {driver for driver in drivers if not _is_alive(self._locks, driver, now or 0)}
        for driver in dead:
            self._remove(driver)
        return drivers - dead

    def _remove(self, driver: str) -> None:
        for file in self._locks.glob(f"{driver}.*"):
            file.unlink()


@contextmanager
def driving(folder: ResultsFolder, note: bytes = b"") -> Iterator[Driver]:
    """Other drivers can read `note`."""
    driver, has_left = Driver(folder, note), threading.Event()

    def keep_beating() -> None:
        while not has_left.wait(SECONDS_BETWEEN_HEARTBEATS):
            with suppress(StorageError):  # the sweep's own writes report it
                driver.beat()

    remove_abandoned_drafts(folder)
    driver.beat()
    heart = threading.Thread(target=keep_beating, daemon=True)
    heart.start()
    try:
        yield driver
    finally:
        has_left.set()
        heart.join()
        with suppress(StorageError):  # what is left lapses
            driver.leave()


def has_driver(folder: ResultsFolder) -> bool:
    """Writes nothing, and so goes by this machine's clock."""
    return any(_is_alive(folder.locks, driver, time.time()) for driver in _drivers(folder.locks, _HEARTBEAT))


def remove_abandoned_drafts(folder: ResultsFolder) -> None:
    """Those of commands that were killed. They are listed first, so that none is of a command that starts meanwhile."""
    with suppress(StorageError):  # the folder may be read-only
        if (drafts := folder.drafts()) and not has_driver(folder):
            for draft in drafts:
                folder.clear_away(draft)


def _drivers(locks: Location, what: str) -> set[str]:
    return {file.name.partition(".")[0] for file in locks.glob(f"[!.]*-*-*.{what}")}


def _heartbeat(locks: Location, driver: str) -> Location:
    return locks / f"{driver}.{_HEARTBEAT}"


def _is_alive(locks: Location, driver: str, now: float) -> bool:
    machine, process, _ = driver.split("-", 2)
    if machine == _machine() and not _is_running(int(process)):
        return False
    last_beat = _heartbeat(locks, driver).modified_at()
    return last_beat is not None and now - last_beat < SECONDS_UNTIL_DEAD


def _is_running(process: int) -> bool:
    try:
        return psutil.Process(process).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@cache
def _machine() -> str:
    """Equal for two processes only if each can see the other's id. Containers may share a name, and not their ids."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts += [Path("/proc/sys/kernel/random/boot_id").read_text(), str(Path("/proc/self/ns/pid").readlink())]
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:12]
