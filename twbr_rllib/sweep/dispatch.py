"""The driver's decisions: which run starts next, and what follows when a trial ends or dies."""

import random
import time
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from twbr_rllib.records.files import StorageError
from twbr_rllib.records.rows import Status
from twbr_rllib.records.tables import amend_run
from twbr_rllib.sweep.locks import SECONDS_UNTIL_DEAD, Driver, Lock, LostLockError
from twbr_rllib.sweep.numeric_paths import paths_of
from twbr_rllib.sweep.plan import PlannedRun
from twbr_rllib.sweep.preflight import CheckedSweep
from twbr_rllib.sweep.progress_display import ProgressDisplay
from twbr_rllib.sweep.recorder import Checkpoints
from twbr_rllib.sweep.search import Halving, rung_returns
from twbr_rllib.sweep.signals import StopRequest
from twbr_rllib.sweep.summary import run_label

if TYPE_CHECKING:
    from twbr_rllib.sweep.tracking import MlflowFeed

SECONDS_BETWEEN_MLFLOW_UPDATES = 30.0
SECONDS_BETWEEN_LOOKS = 3.0  # at runs that another driver holds


@dataclass
class _Held:
    run: PlannedRun
    lock: Lock
    has_started: bool = False
    is_outranked: bool = False
    tracked_at: float = -float("inf")


class Dispatcher:
    """It also speaks in the tables for a trial that no longer can. It knows a trial by the id of its run."""

    def __init__(
        self,
        checked: CheckedSweep,
        driver: Driver,
        display: ProgressDisplay,
        mlflow: "MlflowFeed | None",
        stop: StopRequest,
    ) -> None:
        self._checked, self._folder, self._driver = checked, checked.folder, driver
        self._display, self._mlflow, self._stop = display, mlflow, stop
        self._waiting = deque(checked.pending)
        self._held: dict[str, _Held] = {}
        self._elsewhere: list[PlannedRun] = []
        self._look_again_at = 0.0
        self._deaths: Counter[tuple] = Counter()
        self._numeric_paths: set[str] = set()
        self._halving = _halving_so_far(checked)
        self._storage_error: StorageError | None = None

    @property
    def must_stop(self) -> bool:
        return self._stop.is_made or self._storage_error is not None

    @property
    def is_done(self) -> bool:
        return not (self._waiting or self._held or self._elsewhere)

    def next_run(self) -> tuple[PlannedRun, Lock] | None:
        """None if no run can start now."""
        if not self._waiting and time.monotonic() >= self._look_again_at:
            self._waiting, self._elsewhere = deque(self._elsewhere), []
        with self._stopping_without_storage():
            while self._waiting and not self.must_stop:
                lock = self._try_to_take(run := self._waiting[0])
                self._waiting.popleft()
                if lock:
                    self._held[run.identity.run_id] = _Held(run, lock)
                    return run, lock
        return None

    def started(self, run_id: str) -> None:
        held = self._held[run_id]
        self._display.start(held.run.identity)
        with self._stopping_without_storage():
            self._folder.traceback(run_id).unlink()
            self._folder.mark(held.run.identity, Status.RUNNING)
            held.has_started = True

    def is_outranked(self, run_id: str, result: Mapping[str, Any]) -> bool:
        held = self._held[run_id]
        if self._halving and self._halving.stops(held.run, result["rung_returns"]):
            held.is_outranked = not result["done"]
        return held.is_outranked

    def reported(self, run_id: str, result: Mapping[str, Any]) -> None:
        self._display.update(run_id, result)
        if not result["done"] and time.monotonic() - self._held[run_id].tracked_at >= SECONDS_BETWEEN_MLFLOW_UPDATES:
            self._track(run_id)

    def completed(self, run_id: str) -> None:
        with self._stopping_without_storage():
            if self._held[run_id].is_outranked:
                amend_run(self._folder.path, run_id, status=Status.STOPPED, stopped_early=True)
                Checkpoints(self._folder, run_id).clear()
            self._end(run_id)

    def died(self, run_id: str, cause: BaseException | None, report: str) -> None:
        """A run that has recorded its own failure is not tried again."""
        held = self._held[run_id]
        with self._stopping_without_storage():
            if isinstance(cause, LostLockError) or not held.lock.file.exists():
                self._put_back(run_id)
                return
            if isinstance(cause, StorageError):
                raise cause
            row = self._folder.row(run_id)
            status = row["status"] if row and held.has_started else Status.RUNNING
            if status == Status.FINISHED:
                self._end(run_id)
            elif status == Status.FAILED or not (self.must_stop or self._try_again(held, report)):
                self._folder.traceback(run_id).write_bytes(report.encode())
                self._end(run_id)

    def close(self) -> None:
        """Call it once no trial can write any more. Raises the error of the storage, if that ended the sweep."""
        with self._stopping_without_storage():  # at the first error, or each run would wait out a lost store
            for run_id, held in self._held.items():
                if held.has_started and held.lock.file.exists():
                    row = self._folder.row(run_id)
                    if row and row["status"] == Status.RUNNING:
                        self._folder.mark(held.run.identity, Status.STOPPED)
                    self._announce(run_id)
        if self._storage_error:
            raise self._storage_error

    def _try_to_take(self, run: PlannedRun) -> Lock | None:
        lock = self._driver.try_lock(run.identity.run_id)
        if lock is None:
            if not self._look_again_at:
                self._display.say(
                    f"Another driver holds {run_label(vars(run.identity))}. This one waits for such runs, and takes "
                    f"them over within {SECONDS_UNTIL_DEAD:g} s if that driver has died."
                )
            self._elsewhere.append(run)
            self._look_again_at = time.monotonic() + SECONDS_BETWEEN_LOOKS * random.uniform(0.5, 1.5)
            return None
        row = self._folder.row(run.identity.run_id)
        if row and self._checked.is_settled(row):  # by another driver, since this one looked
            lock.release()
            self._display.end(row)
            return None
        return lock

    def _try_again(self, held: _Held, report: str) -> bool:
        """Or marks it as failed. Deaths count only while no new checkpoint comes, so pre-emptions never add up."""
        identity, cause = held.run.identity, report.strip().splitlines()[-1][:200]
        place = (identity.run_id, *Checkpoints(self._folder, identity.run_id).files()[-1:])
        self._deaths[place] += 1
        if self._deaths[place] > self._checked.sweep.keys.resources.max_retries:
            why = f"The trial died, and its retries are used up (resources.max_retries). Ray reports: {cause}"
            self._folder.mark(identity, Status.FAILED, why)
            return False
        self._display.say(f"{run_label(vars(identity))} was cut short, and goes on from its last checkpoint. {cause}")
        self._put_back(identity.run_id)
        return True

    def _put_back(self, run_id: str) -> None:
        """With a new lock, so that the old trial writes nothing if its node was only out of reach."""
        self._held[run_id].lock.release()
        self._waiting.appendleft(self._held.pop(run_id).run)
        self._display.pause(run_id)

    def _end(self, run_id: str) -> None:
        self._announce(run_id)
        self._held.pop(run_id).lock.release()

    def _announce(self, run_id: str) -> None:
        if row := self._folder.row(run_id):
            self._display.end(row)
            self._track(run_id)
            for path in paths_of(row):
                if self._numeric_paths and path not in self._numeric_paths:
                    self._display.say(f"{run_label(row)} took the numeric path `{path}`, unlike the runs before it.")
                self._numeric_paths.add(path)

    def _track(self, run_id: str) -> None:
        self._held[run_id].tracked_at = time.monotonic()
        if self._mlflow:
            self._mlflow.send(run_id)

    @contextmanager
    def _stopping_without_storage(self) -> Iterator[None]:
        try:
            yield
        except StorageError as error:
            self._storage_error = self._storage_error or error


def _halving_so_far(checked: CheckedSweep) -> Halving | None:
    """New samples are compared with those of earlier drivers too."""
    if checked.asha is None:
        return None
    halving, ended = Halving(checked.asha), checked.resumption.finished | checked.resumption.stopped_early
    for run in checked.plan.runs:
        if run.identity.run_id in ended:
            progress = checked.folder.rows("progress", run.identity.run_id)
            halving.stops(run, rung_returns(progress, checked.asha.rungs(run.identity.budget)))
    return halving
