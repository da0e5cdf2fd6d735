"""Writes one run's part of the tables while it runs, and its policy when it ends."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from twbr_rllib.errors import InputError
from twbr_rllib.experiments.folder import ResultsFolder
from twbr_rllib.linear.files import save_linear_policy
from twbr_rllib.linear.policy import LinearPolicy
from twbr_rllib.policies.files import StoredPolicy, save_policy
from twbr_rllib.records.rows import RunIdentity, RunSummary, Status
from twbr_rllib.records.tables import History, write_run

if TYPE_CHECKING:
    from twbr_rllib.loop.run import Run

SECONDS_BETWEEN_WRITES = 10.0


class Recorder:
    def __init__(self, folder: ResultsFolder, identity: RunIdentity, *, only_if_finished: bool = False) -> None:
        """With `only_if_finished`, a repeat that is cut short leaves the earlier result as it was."""
        self.folder, self.identity, self._only_if_finished = folder, identity, only_if_finished
        self._run: Run | None = None
        self._written_at = -float("inf")
        self._has_ended = False

    def start(self) -> None:
        self._write(Status.RUNNING)

    def update(self, run: "Run") -> None:
        """Call it after every step. Each write replaces all of the run's rows, so most calls write nothing."""
        self._run = run
        if run.done:
            self._save_policy(run)
            self._write(Status.FINISHED)
        elif time.monotonic() - self._written_at >= SECONDS_BETWEEN_WRITES:
            self._write(Status.RUNNING)

    def stop(self) -> None:
        self._write(Status.STOPPED)

    @contextmanager
    def marking_errors(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self.stop()
            raise
        except Exception as error:
            self._write(Status.FAILED, _describe(error))
            raise

    def _save_policy(self, run: "Run") -> None:
        if isinstance(run.deployed, StoredPolicy | LinearPolicy):
            path = Path(self.folder.policy(self.identity.run_id))
            path.parent.mkdir(exist_ok=True)
            if isinstance(run.deployed, LinearPolicy):
                save_linear_policy(run.deployed, path)
            else:
                save_policy(run.deployed, path)

    def _write(self, status: Status, error: str | None = None) -> None:
        if self._has_ended or (self._only_if_finished and status != Status.FINISHED):
            return
        summary, history = (self._run.summary(), self._run.history) if self._run else (RunSummary(), History())
        write_run(self.folder.path, self.identity, status, summary, history, error)
        self._written_at, self._has_ended = time.monotonic(), status != Status.RUNNING


def _describe(error: BaseException) -> str:
    cause = getattr(error, "cause", None) or error  # Ray wraps an error that crossed processes
    return str(cause) if isinstance(cause, InputError) else f"{type(cause).__name__}: {cause}"
