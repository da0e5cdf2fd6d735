"""A sweep's progress on standard error: a live table on a terminal, and plain lines anywhere else."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from twbr_rllib.records.folder import Row
from twbr_rllib.records.rows import RunIdentity, Status
from twbr_rllib.sweep.summary import ANSWERS, MAX_LISTED_RUNS, number, run_label, why_unfinished, with_failures

SECONDS_BETWEEN_PLAIN_LINES = 30.0


class ProgressDisplay:
    def __init__(self, total: int, console: Console) -> None:
        self._total, self._console = total, console
        self._running: dict[str, dict[str, Any]] = {}  # each run's identity and latest result
        self._ended: Counter[str] = Counter()
        self._notices: set[str] = set()
        self._started_at = self._printed_at = time.monotonic()

    def start(self, identity: RunIdentity) -> None:
        self._running[identity.run_id] = dict(vars(identity))

    def update(self, run_id: str, result: Mapping[str, Any]) -> None:
        self._running[run_id] |= result
        for notice in result["notices"]:
            if notice not in self._notices:
                self._notices.add(notice)
                self.say(f"{run_label(self._running[run_id])}: {notice}")
        if not self._console.is_terminal and time.monotonic() - self._printed_at >= SECONDS_BETWEEN_PLAIN_LINES:
            self._printed_at = time.monotonic()
            for run in list(self._running.values())[:MAX_LISTED_RUNS]:
                progress = with_failures(_steps(run), run.get("failures"))
                self.say(f"[{self._elapsed()}] running {run_label(run)}: {progress}")

    def pause(self, run_id: str) -> None:
        self._running.pop(run_id, None)

    def end(self, row: Row) -> None:
        self.pause(row["run_id"])
        self._ended[row["status"]] += 1
        outcome = _result(row) if row["status"] == Status.FINISHED else why_unfinished(row) or "interrupted"
        count = f"{self._ended.total()}/{self._total}"
        self.say(f"[{self._elapsed()}] {count} {row['status']} {run_label(row)}: {outcome}")

    def say(self, line: str) -> None:
        self._console.print(Text(line), soft_wrap=True)

    def __rich__(self) -> Group:
        titles = ("Steps", "Deployed return", "Admit rate", "Failures")
        table = Table("Run", "", *(Column(title, justify="right", no_wrap=True) for title in titles), box=None)
        running = list(self._running.values())
        for run in running[:MAX_LISTED_RUNS]:
            bar = ProgressBar(run["budget"], run.get("steps", 0), width=16)
            measures = number(run.get("deployed_return")), number(run.get("admit_rate"), 2)
            table.add_row(Text(run_label(run)), bar, _steps(run), *measures, number(run.get("failures"), 0))
        counts = {**self._ended, "running": len(running), "waiting": self._total - self._ended.total() - len(running)}
        return Group(table, Text(f" {self._elapsed()}  " + ", ".join(f"{n} {state}" for state, n in counts.items())))

    def _elapsed(self) -> timedelta:
        return timedelta(seconds=round(time.monotonic() - self._started_at))


def _result(row: Row) -> str:
    returns = f"return {number(row['prior_return'])} -> {number(row['final_return'])}"
    return with_failures(", ".join(filter(None, [returns, ANSWERS.get(row["answer"])])), row["failures"])


def _steps(run: Mapping[str, Any]) -> str:
    return f"{run['steps']:,}/{run['budget']:,}" if "steps" in run else "preparing priors"


@contextmanager
def showing_progress(total: int) -> Iterator[ProgressDisplay]:
    console = Console(stderr=True)
    display = ProgressDisplay(total, console)
    if console.is_terminal:
        with Live(display, console=console, refresh_per_second=1, transient=True):
            yield display
    else:
        yield display
