"""The runs that MLflow has yet to receive. As a program, it copies each run whose id arrives on standard input."""

import queue
import sys
import threading
import time
from collections import deque
from contextlib import suppress

from twbr_rllib.records.folder import ResultsFolder
from twbr_rllib.sweep.mlflow_writer import Experiment, cause_of

SECONDS_BEFORE_RETRY = 15.0
_FAILURES_IN_A_ROW = 3  # fewer may be the runs' own fault, and must not hold up the others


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
