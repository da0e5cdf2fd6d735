"""Time and memory of `twbr data check`, on synthetic rows of HalfCheetah's size:  python benchmarks/data_check.py

Each check is a new process. Start-up is the same command on 1,000 rows. Exits with status 1 if a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

KINDS = ("HDF5", "HDF5, no next observations", "parquet")
EPISODE_STEPS = 1000
MAX_SECONDS, MAX_MEMORY_RATIO, MAX_GROWTH = 10, 3, 12


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    data_bytes: int


def write(kind: str, rows: int, path: Path) -> int:
    """Gives the size of the arrays. They have a NaN and actions out of bounds, so that the repairs run too."""
    import h5py
    import numpy as np

    from twbr_rllib.data.formats import parquet
    from twbr_rllib.records.transitions import Transitions

    random = np.random.default_rng(0)
    states = random.random((rows // EPISODE_STEPS, EPISODE_STEPS + 1, 17), np.float32)
    columns = {
        "observations": states[:, :-1].reshape(rows, -1),
        "actions": 2.1 * random.random((rows, 6), np.float32) - 1.05,
        "rewards": random.random(rows, np.float32),
        "next_observations": states[:, 1:].reshape(rows, -1),
        "terminations": np.zeros(rows, np.bool_),
        "truncations": np.arange(1, rows + 1) % EPISODE_STEPS == 0,
    }
    columns["rewards"][10] = np.nan
    if kind.endswith("no next observations"):
        del columns["next_observations"]
    if kind == "parquet":
        parquet.write(Transitions(**columns), None, path)
    else:
        with h5py.File(path, "w") as file:
            file.update(columns)
    return sum(column.nbytes for column in columns.values())


def measure(kind: str, rows: int, path: Path) -> Cost:
    with ProcessPoolExecutor(1) as writer:  # a child's peak memory starts at its parent's, so this one stays small
        data_bytes = writer.submit(write, kind, rows, path).result()
    twbr = [sys.executable, "-c", "from twbr_rllib.cli.main import main; main()"]
    command = [*twbr, "data", "check", str(path), "--env", "HalfCheetah-v5", "--json"]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as check:
        output = check.stdout.read()
        _, status, usage = os.wait4(check.pid, 0)
    seconds = time.perf_counter() - started
    if status or (result := json.loads(output))["transitions"] + result["dropped"] != rows:
        raise SystemExit(f"`twbr data check` did not read all rows of the {kind} file.")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak_bytes, data_bytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=1, help="Rows in the large file. The small one has a tenth.")
    rows, missed = parser.parse_args().millions * 1_000_000, False
    print(f"| {rows:,} rows | Data | Time | CPU time | Of which start-up | Added memory | CPU time, over a tenth's |")
    print("|---|---|---|---|---|---|---|")
    for kind in KINDS:
        with TemporaryDirectory() as folder:
            idle, small, large = (measure(kind, size, Path(folder) / "data") for size in (1000, rows // 10, rows))
        memory, growth = (large.peak_bytes - idle.peak_bytes) / large.data_bytes, large.cpu_seconds / small.cpu_seconds
        print(
            f"| {kind} | {large.data_bytes / 1e6:.0f} MB | {large.seconds:.1f} s | {large.cpu_seconds:.1f} s | "
            f"{idle.cpu_seconds:.1f} s | {memory:.2f} × the data | {growth:.1f} × |"
        )
        missed |= large.seconds > MAX_SECONDS * rows / 1e6 or memory > MAX_MEMORY_RATIO or growth > MAX_GROWTH
    sys.exit(missed)


if __name__ == "__main__":
    main()
