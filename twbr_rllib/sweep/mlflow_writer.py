"""MLflow as a view of the tables: it only ever receives what they hold, so it can be rebuilt from them.

As a program, this copies each run whose id arrives on standard input.
"""

import json
import math
import os
import queue
import re
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from twbr_rllib.errors import InputError
from twbr_rllib.records.folder import ResultsFolder, Row
from twbr_rllib.records.messages import ShowProgress
from twbr_rllib.records.rows import RunSummary
from twbr_rllib.settings.keys import flatten
from twbr_rllib.settings.paths import content_key
from twbr_rllib.sweep.mlflow_store import open_store
from twbr_rllib.sweep.summary import run_label

RUN_ID_TAG = "twbr.run_id"
COPIED_TAG = "twbr.copied"  # a hash of the run's row, set when all else has arrived
_STATES = {"running": "RUNNING", "finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}
_TAGGED_COLUMNS = (
    *("run_id", "variant", "error", "notices", "versions", "data_hash", "physics_hash"),
    *("answer", "statement", "returns_from"),
)
_MAX_TEXT = 5000  # MLflow's limits are a little higher

SECONDS_BEFORE_RETRY = 15.0
_FAILURES_IN_A_ROW = 3  # fewer may be the runs' own fault, and must not hold up the others


class Experiment:
    """One sweep in MLflow: in `MLFLOW_TRACKING_URI` if that is set, and otherwise in SQLite in the results folder."""

    def __init__(self, folder: ResultsFolder, name: str) -> None:
        self._folder, self._name = folder, name
        if server := os.environ.get("MLFLOW_TRACKING_URI"):
            self._client, artifacts = MlflowClient(server), None
        elif local := folder.path.absolute().local:
            self._client, artifacts = open_store(local), (local / "mlartifacts").as_uri()
        else:
            raise InputError("Results on S3 need MLFLOW_TRACKING_URI: a server's URL, or sqlite:///mlflow.db")
        self._id = self._open(artifacts)

    def outdated(self, rows: Mapping[str, Row]) -> list[str]:
        """The ids of those of this sweep's runs that MLflow does not hold exactly once, as they are now."""
        copied: dict[str, list[str | None]] = {}
        for run in self._search(""):
            copied.setdefault(run.data.tags.get(RUN_ID_TAG), []).append(run.data.tags.get(COPIED_TAG))
        return [key for key, row in rows.items() if row["sweep"] == self._name and copied.get(key) != [_hash(row)]]

    def copy_run(self, run_id: str) -> None:
        """Adds what MLflow lacks, so a run that is copied again, or resumed, stays one MLflow run."""
        if (row := self._folder.runs(run_id).get(run_id)) is None:
            return
        run = self._only_run(row)
        key, status, policy = run.info.run_id, _STATES[row["status"]], self._folder.policy(run_id)
        tags = [RunTag(f"twbr.{name}", (row[name] or "")[:_MAX_TEXT]) for name in _TAGGED_COLUMNS]
        parameters = [one for one in _parameters(row) if one.key not in run.data.params]
        self._client.log_batch(key, [*self._curves(run_id, run), *_results(row, run)], parameters, tags)
        self._client.update_run(key, status=status, name=run_label(row))
        if status != "RUNNING":
            if policy.exists():
                with policy.as_file() as file:
                    self._client.log_artifact(key, str(file), "policy")
            self._client.set_terminated(key, status)
        self._client.set_tag(key, COPIED_TAG, _hash(row))

    def _open(self, artifacts: str | None) -> str:
        found = self._client.get_experiment_by_name(self._name)
        if found and found.lifecycle_stage == "deleted":
            raise InputError(f"The experiment {self._name} was deleted in MLflow. Restore it, or rename the sweep")
        try:
            return found.experiment_id if found else self._client.create_experiment(self._name, artifacts)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":  # another shard was first
                raise
            return self._client.get_experiment_by_name(self._name).experiment_id

    def _only_run(self, row: Row) -> Run:
        """Two writers, or a request that timed out and still arrived, can make two. Every writer keeps the same one."""
        query = f"tags.`{RUN_ID_TAG}` = '{row['run_id']}'"
        if not (found := list(self._search(query))):
            self._client.create_run(self._id, tags={RUN_ID_TAG: row["run_id"]}, run_name=run_label(row))
            found = list(self._search(query))
        first, *doubles = sorted(found, key=lambda run: (run.info.start_time, run.info.run_id))
        for double in doubles:
            self._client.delete_run(double.info.run_id)
        return first

    def _search(self, query: str) -> Iterator[Run]:
        page = self._client.search_runs([self._id], query, max_results=500)
        yield from page
        while page.token:
            page = self._client.search_runs([self._id], query, max_results=500, page_token=page.token)
            yield from page

    def _curves(self, run_id: str, run: Run) -> Iterator[Metric]:
        """A point's time comes from the table too, and MLflow drops a point that it has already."""
        seconds = 0.0
        for row in self._folder.rows("progress", run_id):
            seconds += sum(value or 0 for name, value in row.items() if name.startswith("seconds_"))
            if (steps := row.pop("steps")) > run.data.metrics.get("steps", -1):
                # `steps` goes last, so a row that arrives in part is sent again.
                yield from _metrics(row | {"steps": steps}, steps, run.info.start_time + int(1000 * seconds))


def sync(folder: ResultsFolder, show: ShowProgress) -> tuple[int, int]:
    """Gives the number of runs in the folder, and of those that MLflow lacked."""
    if not (rows := folder.runs()):
        raise InputError(f"{folder.path} holds no results. Give the folder that a sweep wrote.")
    copied = 0
    for name in sorted({row["sweep"] for row in rows.values()}):
        try:
            copied += _copy_outdated(Experiment(folder, name), rows, show)
        except Exception as error:  # a database's or an artifact store's may be of any kind
            raise InputError(f"Cannot copy to MLflow: {cause_of(error)}. The same command goes on from here.") from None
    return len(rows), copied


def cause_of(error: Exception) -> str:
    """Its first line, without the user and password of any URI."""
    return re.sub(r"://\S+@", "://", str(error).partition("\n")[0])[:300].rstrip(".")


def _copy_outdated(experiment: Experiment, rows: Mapping[str, Row], show: ShowProgress) -> int:
    outdated = experiment.outdated(rows)
    for done, run_id in enumerate(outdated, 1):
        experiment.copy_run(run_id)
        show("Copying runs", done, len(outdated))
    return len(outdated)


def _hash(row: Row) -> str:
    return content_key(repr(row))


def _results(row: Row, run: Run) -> Iterator[Metric]:
    if row["status"] == "finished":
        # The last admit rate is the end of its curve already.
        names = [field.name for field in fields(RunSummary) if field.name != "admit_rate"]
        yield from _metrics({name: row[name] for name in names}, row["budget"], run.info.start_time)


def _metrics(values: Row, step: int, milliseconds: int) -> Iterator[Metric]:
    for name, value in values.items():
        if isinstance(value, int | float) and math.isfinite(value):
            yield Metric(name, float(value), milliseconds, step)


def _parameters(row: Row) -> list[Param]:
    """Keys under `env_config` and `priors` are the user's, and may hold characters that MLflow refuses."""
    values = flatten(json.loads(row["settings"]))
    named = {".".join(re.sub(r"[^\w -]", "_", part) for part in key)[:250]: value for key, value in values.items()}
    return [Param(name, str(value)[:_MAX_TEXT]) for name, value in named.items()]


class Backlog:
    """Never raises. After an error it leaves MLflow alone for a while, and then copies what it missed."""

    def __init__(self, folder: ResultsFolder, name: str) -> None:
        self._folder, self._name = folder, name
        self._experiment: Experiment | None = None
        self._waiting: deque[str] = deque()
        self._failed_at: float | None = None

    def add(self, run_id: str) -> None:
        if run_id not in self._waiting:
            self._waiting.append(run_id)

    @property
    def is_due(self) -> bool:
        return self._failed_at is None or time.monotonic() - self._failed_at >= SECONDS_BEFORE_RETRY

    def copy(self) -> bool:
        """Whether nothing is left."""
        failures = 0
        while self._experiment is None or (self._waiting and failures < _FAILURES_IN_A_ROW):
            try:
                self._copy_next()
            except Exception as error:
                self._note(error)
                if self._experiment is None:
                    return False
                self._waiting.rotate(-1)
                failures += 1
            else:
                failures = 0
        return not self._waiting

    def _copy_next(self) -> None:
        if self._experiment is None:
            self._experiment = self._connect()
        else:
            self._experiment.copy_run(self._waiting[0])
            self._waiting.popleft()

    def _connect(self) -> Experiment:
        """Takes over what earlier sweeps left. A run in progress is another driver's, or this one will send it."""
        experiment = Experiment(self._folder, self._name)
        ended = {run_id: row for run_id, row in self._folder.runs().items() if row["status"] != "running"}
        self._waiting = deque(dict.fromkeys([*self._waiting, *experiment.outdated(ended)]))
        return experiment

    def _note(self, error: Exception) -> None:
        if self._failed_at is None:
            with suppress(OSError):  # the terminal may have gone with the driver
                print(f"MLflow may lack some runs, and the sweep goes on. {cause_of(error)}.", file=sys.stderr)
        self._failed_at = time.monotonic()


def _follow(backlog: Backlog) -> bool:
    """Until the driver closes the pipe or dies. Gives whether MLflow has caught up."""
    arrivals: queue.SimpleQueue[str | None] = queue.SimpleQueue()

    def read() -> None:
        for line in sys.stdin:
            arrivals.put(line.strip())
        arrivals.put(None)

    threading.Thread(target=read, daemon=True).start()
    while True:
        if arrivals.empty() and backlog.is_due:
            backlog.copy()
        with suppress(queue.Empty):
            if (run_id := arrivals.get(timeout=1)) is None:
                return backlog.copy()
            backlog.add(run_id)


if __name__ == "__main__":
    sys.exit(0 if _follow(Backlog(ResultsFolder(sys.argv[1]), sys.argv[2])) else 1)
