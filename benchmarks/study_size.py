"""What a large study costs the parts that there is only one of:  python benchmarks/study_size.py [PART ...]

planning  checking a sweep of 10,000 runs, which every driver does when it starts
reports   Tune and the dispatcher, on the reports of a trial that does no work
mlflow    copying runs to a real MLflow server on this machine, which keeps them in SQLite
"""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import psutil

from twbr_rllib.cli.sweep import check, execute
from twbr_rllib.records.rows import ProgressRow, RunSummary, Status
from twbr_rllib.records.tables import RunRows, write_run
from twbr_rllib.sweep.tracking import MLFLOW_VARIABLES

SWEEP = "{env: Pendulum-v1, data: {recipe: medium, rows: 2000}, shift.kind: actuator}"
REPORTS = 300
MLFLOW_RUNS, ITERATIONS = 20, 30


def planning(sweep: Path) -> None:
    check(str(sweep), [], str(sweep.parent / "out"))  # for the imports and the dataset
    grid = ["seeds=100", f"shift.level={[level / 20 for level in range(20)]}"]
    grid += ["method=[twbr, online_only, naive, twbr_soft, twbr_clipped]"]
    started, memory = time.process_time(), psutil.Process().memory_info().rss
    runs = check(str(sweep), grid, str(sweep.parent / "out")).plan.runs
    megabytes = (psutil.Process().memory_info().rss - memory) / 1e6
    print(f"Planning {len(runs):,} runs: {time.process_time() - started:.1f} CPU-s, {megabytes:.0f} MB")


def reports(sweep: Path) -> None:
    from ray import tune

    from twbr_rllib.sweep.dispatch import Dispatcher

    class IdleTrial(tune.Trainable):
        def step(self) -> dict[str, Any]:
            folder, identity = self.config["assignment"].folder, self.config["assignment"].run.identity
            if done := self.iteration >= REPORTS:
                write_run(folder.path, identity, Status.FINISHED, RunSummary(), RunRows())
            latest = vars(_progress_row(self.iteration))
            return latest | {"run_id": identity.run_id, "done": done, "notices": (), "rung_returns": ()}

    clock, reported = [], Dispatcher.reported

    def timed(dispatcher: Dispatcher, run_id: str, result: dict[str, Any]) -> None:
        clock.append(time.process_time())
        reported(dispatcher, run_id, result)

    checked = check(str(sweep), [], str(sweep.parent / "out"))
    with patch("twbr_rllib.sweep.tuning.Trial", IdleTrial), patch.object(Dispatcher, "reported", timed):
        assert execute(checked, mlflow=False) == 0
    print(f"The driver, for a trial's report: {1000 * (clock[-1] - clock[0]) / REPORTS:.1f} ms")


def mlflow(sweep: Path) -> None:
    os.environ.update(MLFLOW_VARIABLES)
    from twbr_rllib.sweep.mlflow_writer import Experiment

    checked = check(str(sweep), [f"seeds={MLFLOW_RUNS}"], str(sweep.parent / "out"))
    progress = [_progress_row(step) for step in range(ITERATIONS)]
    with _mlflow_server(sweep.parent) as server:
        experiment, store = Experiment(checked.folder, "study"), sweep.parent / "server.db"
        empty = store.stat().st_size
        for what, status, rows in (
            ("first", Status.RUNNING, 10),
            ("later", Status.RUNNING, 20),
            ("last", Status.FINISHED, 30),
        ):
            for run in checked.plan.runs:
                write_run(checked.folder.path, run.identity, status, RunSummary(), RunRows(progress[:rows]))
            before = _cpu_seconds(server)
            for run in checked.plan.runs:
                experiment.copy_run(run.identity.run_id)
            here, there = (1000 * (b - a) / MLFLOW_RUNS for a, b in zip(before, _cpu_seconds(server), strict=True))
            print(f"MLflow, a run's {what} copy of 10 iterations: {here:.0f} ms here, and {there:.0f} ms on the server")
        print(f"MLflow's store: {(store.stat().st_size - empty) / MLFLOW_RUNS / 1e3:.0f} kB a run")


def _progress_row(steps: int) -> ProgressRow:
    numbers = {field.name: 0.5 for field in fields(ProgressRow) if field.type in (float, float | None)}
    return ProgressRow(steps=steps, deployed_hash="", regime=None, **numbers)


@contextmanager
def _mlflow_server(folder: Path) -> Iterator[psutil.Process]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    os.environ.update(MLFLOW_TRACKING_URI=f"http://127.0.0.1:{port}", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
    options = [f"--port={port}", "--host=127.0.0.1", "--workers=1", "--backend-store-uri=sqlite:///server.db"]
    log = folder / "server.log"
    with log.open("w") as file:
        server = psutil.Popen(
            [sys.executable, "-m", "mlflow", "server", *options], cwd=folder, stdout=file, stderr=subprocess.STDOUT
        )
    try:
        while "Application startup complete" not in log.read_text():
            assert server.poll() is None, log.read_text()
            time.sleep(0.5)
        time.sleep(2)  # it listens just after that line
        yield server
    finally:
        for process in (*server.children(recursive=True), server):
            process.kill()


def _cpu_seconds(server: psutil.Process) -> tuple[float, float]:
    return time.process_time(), sum(sum(one.cpu_times()[:2]) for one in (server, *server.children(recursive=True)))


PARTS = {"planning": planning, "reports": reports, "mlflow": mlflow}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        with TemporaryDirectory() as scratch:
            Path(scratch, "study.yaml").write_text(SWEEP)
            PARTS[part](Path(scratch, "study.yaml"))
