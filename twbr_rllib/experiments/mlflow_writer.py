"""MLflow as a view of the tables. As a program, it copies each run whose id arrives on standard input."""

import json
import math
import os
import re
import sys
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import fields
from functools import cache
from pathlib import Path
from urllib.parse import quote

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from twbr_rllib.experiments.folder import ResultsFolder, Row
from twbr_rllib.experiments.summary import run_label
from twbr_rllib.records.rows import RunSummary
from twbr_rllib.records.tables import read_table
from twbr_rllib.settings.keys import flatten

RUN_ID_TAG = "twbr.run_id"
SECONDS_BEFORE_RETRY = 60.0
_STATES = {"running": "RUNNING", "finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}
_TAGGED_COLUMNS = ("run_id", "variant", "error", "notices", "versions", "data_hash", "physics_hash")
_MAX_TEXT = 5000  # MLflow's limits are a little higher


class Experiment:
    """One sweep in MLflow: in `MLFLOW_TRACKING_URI` if that is set, and otherwise in SQLite in the results folder."""

    def __init__(self, folder: ResultsFolder, name: str) -> None:
        server = os.environ.get("MLFLOW_TRACKING_URI")
        self._folder = folder
        self._client = MlflowClient(server or sqlite_uri(folder.path))
        found = self._client.get_experiment_by_name(name)
        artifacts = None if server else (folder.path / "mlartifacts").as_uri()
        self._id = found.experiment_id if found else self._client.create_experiment(name, artifacts)

    def copy_run(self, run_id: str) -> None:
        """Adds what MLflow lacks, so a run that is copied again, or resumed, stays one MLflow run."""
        row = self._folder.runs(run_id)[run_id]
        run = self._find(run_id) or self._client.create_run(
            self._id, tags={RUN_ID_TAG: run_id}, run_name=run_label(row)
        )
        metrics = [*self._curves(run_id, after=run.data.metrics.get("steps", -1)), *_results(row)]
        tags = [RunTag(f"twbr.{name}", (row[name] or "")[:_MAX_TEXT]) for name in _TAGGED_COLUMNS]
        self._client.log_batch(run.info.run_id, metrics, [] if run.data.params else _parameters(row), tags)
        if row["status"] == "running":
            self._client.update_run(run.info.run_id, status="RUNNING")
            return
        if self._folder.policy(run_id).exists():
            self._client.log_artifact(run.info.run_id, str(self._folder.policy(run_id)), "policy")
        self._client.set_terminated(run.info.run_id, _STATES[row["status"]])

    def _find(self, run_id: str) -> Run | None:
        return next(
            iter(self._client.search_runs([self._id], f"tags.`{RUN_ID_TAG}` = '{run_id}'", max_results=1)), None
        )

    def _curves(self, run_id: str, after: float) -> Iterator[Metric]:
        progress = read_table(self._folder.path, "progress", run_id).select_dtypes("number")
        for row in progress[progress["steps"] > after].to_dict("records"):
            yield from _metrics(row, step=int(row["steps"]))


def sqlite_uri(folder: Path) -> str:
    return f"sqlite:///{quote(str(folder / 'mlflow.db'))}"


def _results(row: Row) -> Iterator[Metric]:
    if row["status"] == "finished":
        # The last admit rate is the end of its curve already.
        names = [field.name for field in fields(RunSummary) if field.name != "admit_rate"]
        yield from _metrics({name: row[name] for name in names}, step=row["budget"])


def _metrics(values: dict, step: int) -> Iterator[Metric]:
    now = int(time.time() * 1000)
    for name, value in values.items():
        if isinstance(value, int | float) and math.isfinite(value):
            yield Metric(name, float(value), now, step)


def _parameters(row: Row) -> list[Param]:
    """Keys under `env_config` and `priors` are the user's, and may hold characters that MLflow refuses."""
    values = flatten(json.loads(row["settings"]))
    named = {".".join(re.sub(r"[^\w -]", "_", part) for part in key)[:250]: value for key, value in values.items()}
    return [Param(name, str(value)[:_MAX_TEXT]) for name, value in named.items()]


class Backlog:
    """Never raises. After an error it leaves MLflow alone for a while, and then copies what it missed."""

    def __init__(self, folder: ResultsFolder, name: str) -> None:
        self._connect = cache(lambda: Experiment(folder, name))
        self._waiting: deque[str] = deque()
        self._failed_at: float | None = None

    def add(self, run_id: str) -> None:
        if run_id not in self._waiting:
            self._waiting.append(run_id)
        if self._failed_at is None or time.monotonic() - self._failed_at >= SECONDS_BEFORE_RETRY:
            self.copy()

    def copy(self) -> None:
        try:
            experiment = self._connect()
            while self._waiting:
                experiment.copy_run(self._waiting[0])
                self._waiting.popleft()
        except Exception as error:
            if self._failed_at is None:
                _warn(error)
            self._failed_at = time.monotonic()
            self._waiting.rotate(-1)  # so that one bad run cannot block the others


def _warn(error: Exception) -> None:
    cause = re.sub(r"://[^/@\s]+@", "://", str(error).partition("\n")[0])  # without a URI's password
    print(f"MLflow may lack some runs; the sweep and its tables do not depend on it. {cause[:300]}", file=sys.stderr)


if __name__ == "__main__":
    backlog = Backlog(ResultsFolder(Path(sys.argv[1])), sys.argv[2])
    backlog.copy()  # connects while the first trial starts
    for line in sys.stdin:
        backlog.add(line.strip())
    backlog.copy()
