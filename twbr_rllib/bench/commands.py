"""Our own commands, timed from outside, as a user runs them."""

import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from twbr_rllib.records.tables import read_table


@dataclass(frozen=True)
class Timing:
    """In seconds on the clock. The parts are summed over the command's runs."""

    total: float
    episodes: float
    mismatch: float
    learning: float

    @property
    def inside_runs(self) -> float:
        return self.episodes + self.mismatch + self.learning

    @property
    def outside_runs(self) -> float:
        return self.total - self.inside_runs


def time_command(arguments: Sequence[str], cores: int | None = None) -> Timing:
    """`twbr run ...` or `twbr sweep ...` into a scratch folder, optionally held to that many cores."""
    confine = None
    if cores is not None:
        allowed = psutil.Process().cpu_affinity()[:cores]

        def confine() -> None:
            psutil.Process().cpu_affinity(allowed)

    with TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "twbr_rllib.cli", *arguments, "--out", scratch]
        start = time.perf_counter()
        ended = subprocess.run(command, capture_output=True, text=True, preexec_fn=confine)
        total = time.perf_counter() - start
        if ended.returncode:
            raise RuntimeError(f"`twbr {' '.join(arguments)}` failed:\n{ended.stderr}")
        progress = read_table(Path(scratch), "progress")
    return Timing(total, *(float(progress[f"seconds_{part}"].sum()) for part in ("episodes", "mismatch", "learning")))
