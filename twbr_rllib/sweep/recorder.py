"""Writes one run's part of the tables and its checkpoints while it runs, and its policy when it ends."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from twbr_rllib.envs.registry import is_shipped_simulator
from twbr_rllib.errors import InputError
from twbr_rllib.linear.files import save_linear_policy
from twbr_rllib.linear.policy import LinearPolicy
from twbr_rllib.policies.files import StoredPolicy, save_policy
from twbr_rllib.policies.residual import unchanged
from twbr_rllib.policies.watchdog import before_giving_up
from twbr_rllib.records.files import StorageError
from twbr_rllib.records.folder import ResultsFolder
from twbr_rllib.records.rows import Answer, RunIdentity, Status
from twbr_rllib.records.storage import Location, Place
from twbr_rllib.records.tables import read_part, write_run
from twbr_rllib.sweep.locks import Lock
from twbr_rllib.sweep.numeric_paths import paths_of, with_paths

if TYPE_CHECKING:
    from twbr_rllib.loop.run import Run

CHECKPOINTS_KEPT = 2
SECONDS_BETWEEN_WRITES = 10.0
SIMULATOR_CHECKPOINT_SECONDS = 60.0
_DECISION = ("steps", "policy_hash", "episodes", "verdict")


@dataclass(frozen=True)
class Checkpoints:
    folder: ResultsFolder
    run_id: str

    def files(self) -> list[Location]:
        """Oldest first."""
        return self.folder.checkpoints.glob(f"{self.run_id}-*.checkpoint")

    def save(self, steps: int, data: bytes) -> None:
        (self.folder.checkpoints / f"{self.run_id}-{steps:09d}.checkpoint").write_bytes(data)
        for file in self.files()[:-CHECKPOINTS_KEPT]:
            file.unlink()

    def load_latest(self, load: Callable[[bytes], None]) -> list[str]:
        """Loads the latest that is intact, if any is. Gives a sentence for each damaged one, which it removes."""
        from twbr_rllib.checkpoints.file import CorruptCheckpoint  # with torch, which a driver does not need

        damaged = []
        for file in reversed(self.files()):
            data = file.read_bytes()
            try:
                load(data)
                break
            except CorruptCheckpoint:
                damaged.append(f"The checkpoint {file.name} was damaged, so the run goes on from an earlier point.")
                file.unlink()
            except InputError as error:
                raise InputError(f"Cannot resume from {file}. {error}") from error
        return damaged

    def clear(self) -> None:
        """With the drafts of writers that were killed."""
        for file in self.folder.checkpoints.glob(f"*{self.run_id}-*"):
            file.unlink()


class CutShortError(Exception):
    """The run lost a process, or was told to leave its node. It is not at fault, and goes on from its checkpoint."""


class Recorder:
    def __init__(
        self,
        folder: ResultsFolder | Place,
        identity: RunIdentity,
        lock: Lock | None = None,
        *,
        only_if_finished: bool = False,
    ) -> None:
        """With `only_if_finished`, a repeat that is cut short leaves the earlier result as it was."""
        self.folder = folder if isinstance(folder, ResultsFolder) else ResultsFolder(folder)
        self.identity, self._lock, self._only_if_finished = identity, lock, only_if_finished
        self.notices: list[str] = []  # sentences for the user
        self._checkpoints = Checkpoints(self.folder, identity.run_id)
        self._run: Run | None = None
        self._dump: Callable[[], bytes] | None = None
        self._decided: list[dict[str, Any]] = []  # by the gates of an earlier attempt
        self._written_at = self._saved_at = -float("inf")
        self._saved_events, self._checkpoint_seconds = 0, float("inf")
        self._has_ended = False

    def start(self) -> None:
        self._write(Status.RUNNING)

    def resume(
        self, run: "Run", dump: Callable[[], bytes], load: Callable[[bytes], None], seconds: float | None
    ) -> None:
        """Takes the run to its latest checkpoint. Another follows each gate or failure, and every `seconds`."""
        if self._only_if_finished:
            return
        self.notices += self._checkpoints.load_latest(load)
        self._decided = read_part(self.folder.path, "gates", self.identity.run_id).select(_DECISION).to_pylist()
        if seconds is None:  # what a resume plays again costs a real system steps
            seconds = SIMULATOR_CHECKPOINT_SECONDS if is_shipped_simulator(self.identity.env) else 0.0
        self._dump, self._checkpoint_seconds = dump, seconds
        self._saved_at, self._saved_events = time.monotonic(), _events(run)

    def note_numeric_path(self, path: str, *, is_resumed: bool) -> None:
        earlier = paths_of(row) if is_resumed and (row := self.folder.row(self.identity.run_id)) else []
        self.identity = with_paths(self.identity, [*earlier, path])

    def update(self, run: "Run", *, now: bool = False) -> None:
        """Call it after every step. Each write replaces all of the run's rows, so most calls write nothing."""
        if not self._has_caught_up(run):
            return
        self._run = run
        if run.done:
            self._finish(run)
            return
        # A decision is recorded before its policy collects, and a resume must not forget a failure.
        has_news, self._saved_events = _events(run) > self._saved_events, _events(run)
        if has_news or time.monotonic() - self._saved_at >= self._checkpoint_seconds:
            self._save_checkpoint()
        if now or has_news or time.monotonic() - self._written_at >= SECONDS_BETWEEN_WRITES:
            self._write(Status.RUNNING)

    def write_as_finished(self, run: "Run") -> None:
        """Its policy and its rows as they stand, for an export."""
        self._run = run
        self._save_policy(run)
        self._write(Status.FINISHED)

    def suspend(self) -> None:
        """Between two steps."""
        if not self._has_ended:
            self._save_checkpoint()
            self._write(Status.STOPPED)

    @contextmanager
    def marking_errors(self) -> Iterator[None]:
        """An error may leave the run halfway through a step, so no checkpoint follows it."""
        try:
            with before_giving_up(self._fail):
                yield
        except (StorageError, CutShortError):
            self._has_ended = True
            raise
        except (KeyboardInterrupt, SystemExit):
            self._write(Status.STOPPED)
            raise
        except Exception as error:
            self._fail(error)
            raise

    def _has_caught_up(self, run: "Run") -> bool:
        """A run that went back before a gate must decide it as before. Until it has, the earlier rows stay."""
        again = [{name: getattr(row, name) for name in _DECISION} for row in run.history.gates[: len(self._decided)]]
        if again == self._decided:
            return True
        if run.done or again != self._decided[: len(again)]:
            raise InputError(
                "This run had to go back before a gate that it had decided, and did not repeat that decision. A second "
                "try would spend the gate's delta twice. Its environment may ignore the seed, or the CPU or the "
                "release may differ. Use another seed, or another --out."
            )
        return False

    def _save_checkpoint(self) -> None:
        if self._run is None or self._dump is None:
            return
        try:
            data = self._dump()
        except TypeError as error:  # from the state of a plug-in
            self.notices.append(f"This run has no checkpoints, so a resume starts it again. {error}")
            self._dump = None
            return
        self._require_lock()
        self._checkpoints.save(self._run.steps, data)
        self._saved_at = time.monotonic()

    def _finish(self, run: "Run") -> None:
        """A finished row never lacks a file that it promises."""
        from twbr_rllib.sweep.stored_run import dump_run  # with torch, which a driver does not need

        state_file = self.folder.to_certify(self.identity.run_id)
        can_be_certified = run.summary().answer is Answer.BETTER_SO_FAR
        self._require_lock()
        if can_be_certified:
            state_file.write_bytes(dump_run(run))
        self._save_policy(run)
        self._write(Status.FINISHED)
        self._checkpoints.clear()
        if not can_be_certified:
            state_file.unlink()

    def _save_policy(self, run: "Run") -> None:
        stored = self.folder.policy(self.identity.run_id)
        if not isinstance(unchanged(policy := run.deployed), StoredPolicy | LinearPolicy):
            stored.unlink()  # `twbr certify` may have gone back to a scripted prior
            return
        assert isinstance(policy, StoredPolicy | LinearPolicy)
        with TemporaryDirectory() as scratch:
            file = Path(scratch, "policy")
            save_linear_policy(policy, file) if isinstance(policy, LinearPolicy) else save_policy(policy, file)
            stored.write_bytes(file.read_bytes())

    def _fail(self, error: BaseException) -> None:
        cause = cause_of(error)
        self._write(Status.FAILED, str(cause) if isinstance(cause, InputError) else f"{type(cause).__name__}: {cause}")

    def _write(self, status: Status, error: str | None = None) -> None:
        if self._has_ended or (self._only_if_finished and status != Status.FINISHED):
            return
        self._has_ended = status != Status.RUNNING
        self._require_lock()
        if self._run is None:
            self.folder.mark(self.identity, status, error)
        else:
            write_run(self.folder.path, self.identity, status, self._run.summary(), self._run.history, error)
            self._written_at = time.monotonic()

    def _require_lock(self) -> None:
        if self._lock:
            self._lock.require()


def _events(run: "Run") -> int:
    """Decisions, and failures that count toward the limit."""
    return len(run.history.gates) + run.limited_failures


def cause_of(error: BaseException) -> BaseException:
    """Ray wraps an error that crossed processes."""
    return getattr(error, "cause", None) or error
