"""What the driver does as trials start, report and end."""

import textwrap
import time
from pathlib import Path
from typing import Any

from ray import tune

from twbr_rllib.experiments.board import Board
from twbr_rllib.experiments.folder import ResultsFolder
from twbr_rllib.experiments.recorder import Recorder
from twbr_rllib.experiments.tracking import MlflowFeed
from twbr_rllib.records.rows import RunIdentity, Status
from twbr_rllib.records.tables import set_status

SECONDS_BETWEEN_MLFLOW_UPDATES = 30.0


class SweepCallback(tune.Callback):
    """Keeps the board and MLflow up to date, and speaks in the tables for a trial that no longer can."""

    def __init__(self, folder: ResultsFolder, board: Board, mlflow: MlflowFeed) -> None:
        self._folder, self._board, self._mlflow = folder, board, mlflow
        self._tracked_at: dict[str, float] = {}  # by run id, for the runs in progress

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks for a restore that we never ask for."""
        return {}

    def on_trial_start(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        identity = _identity(trial)
        self._folder.traceback(identity.run_id).unlink()
        Recorder(self._folder, identity).start()
        self._tracked_at[identity.run_id] = -float("inf")
        self._board.start(identity)

    def on_trial_result(self, iteration: int, trials: list, trial: Any, result: dict[str, Any], **info: Any) -> None:
        run_id = _identity(trial).run_id
        self._board.update(run_id, result)
        if time.monotonic() - self._tracked_at[run_id] >= SECONDS_BETWEEN_MLFLOW_UPDATES:
            self._tracked_at[run_id] = time.monotonic()
            self._mlflow.send(run_id)

    def on_trial_complete(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self._end(_identity(trial).run_id)

    def on_trial_error(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        run_id, report = _identity(trial).run_id, Path(trial.error_file).read_text()
        if run_id not in self._tracked_at:
            self.on_trial_start(iteration, trials, trial)
        if self._is_running(run_id):
            set_status(self._folder.path, run_id, Status.FAILED, _cause_of_death(report))
        self._folder.traceback(run_id).write_bytes(report.encode())
        self._end(run_id)

    def mark_interrupted(self) -> None:
        """Call it once no trial can write any more."""
        for run_id in list(self._tracked_at):
            if self._is_running(run_id):
                set_status(self._folder.path, run_id, Status.STOPPED)
            self._end(run_id)

    def _is_running(self, run_id: str) -> bool:
        return self._folder.runs(run_id)[run_id]["status"] == Status.RUNNING

    def _end(self, run_id: str) -> None:
        del self._tracked_at[run_id]
        self._board.end(self._folder.runs(run_id)[run_id])
        self._mlflow.send(run_id)


def _identity(trial: Any) -> RunIdentity:
    return trial.config["assignment"].run.identity


def _cause_of_death(report: str) -> str:
    last_line = textwrap.shorten(report.strip().splitlines()[-1], 200)
    return f"The trial ended without recording why. Ray reports: {last_line}"
