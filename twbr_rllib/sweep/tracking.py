"""Feeds MLflow from a process of its own, so that its imports, errors and outages never reach the sweep."""

import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from twbr_rllib.records.folder import ResultsFolder

SECONDS_TO_CATCH_UP = 60  # the longest that a sweep which has ended waits for MLflow

MLFLOW_VARIABLES = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",  # it logs a traceback for each error that it then raises
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "OMP_NUM_THREADS": "1",
}
# Ray stops a job by sending SIGTERM to all its processes. This one stays to record the stop, and ends with its pipe.
_WRITER = (
    "import runpy, signal; signal.signal(signal.SIGTERM, signal.SIG_IGN); "
    "runpy.run_module('twbr_rllib.sweep.mlflow_writer', run_name='__main__')"
)


class MlflowFeed:
    """Sends run ids to `mlflow_writer`, which reads those runs from the tables."""

    def __init__(self, folder: ResultsFolder, experiment: str) -> None:
        self._writer = subprocess.Popen(
            [sys.executable, "-P", "-c", _WRITER, str(folder.path), experiment],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env=MLFLOW_VARIABLES | dict(os.environ),
            bufsize=0,
            start_new_session=True,  # out of reach of Ctrl-C, so that it can record the stop
        )
        assert self._writer.stdin is not None
        self._pipe = self._writer.stdin
        self._sender = ThreadPoolExecutor(1)  # a full or broken pipe troubles only this thread

    def send(self, run_id: str) -> None:
        self._sender.submit(self._pipe.write, f"{run_id}\n".encode())

    def close(self) -> bool:
        """Whether the writer caught up in time."""
        self._sender.submit(self._pipe.close)
        try:
            with suppress(subprocess.TimeoutExpired):
                self._writer.wait(SECONDS_TO_CATCH_UP)
            return self._writer.poll() == 0
        finally:
            self._writer.kill()
            self._writer.wait()
            self._sender.shutdown()


@contextmanager
def feeding_mlflow(folder: ResultsFolder, experiment: str, say: Callable[[str], None]) -> Iterator[MlflowFeed]:
    feed = MlflowFeed(folder, experiment)
    try:
        yield feed
    finally:
        if not feed.close():
            command = shlex.join(["twbr", "mlflow", "sync", str(folder.path)])
            say(f"MLflow is behind the tables. To bring it up to date: {command}")
