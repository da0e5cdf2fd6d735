"""Time and memory of `twbr data check`, on synthetic rows of HalfCheetah's size:  python benchmarks/data_check.py

Each check is a new process. Start-up is the same command on 1,000 rows. Exits with status 1 if a target is missed.
With `--against COMMIT`, it gives instead the ratio of today's CPU time to that commit's, on the same files.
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

ROOT = Path(__file__).parents[1]
KINDS = ("HDF5", "HDF5, no next observations", "parquet")
EPISODE_STEPS = 1000
MAX_SECONDS, MAX_MEMORY_RATIO, MAX_GROWTH, MAX_SLOWDOWN = 10, 3, 12, 1.5


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def write(kind: str, rows: int, path: Path) -> int:
    """Gives the size of the arrays. They have a NaN and actions out of bounds, so that the repairs run too."""
    import h5py
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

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
    if kind.endswith(("no next observations", "CSV")):
        del columns["next_observations"]
    if kind == "parquet":
        parquet.write(Transitions(**columns), None, path)
    elif kind == "CSV":
        vectors = {
            f"{name}_{at}": one for name in ("observations", "actions") for at, one in enumerate(columns[name].T)
        }
        csv.write_csv(pa.table(vectors | {name: one for name, one in columns.items() if one.ndim == 1}), path)
    else:
        with h5py.File(path, "w") as file:
            file.update(columns)
    return sum(column.nbytes for column in columns.values())


def written(kind: str, rows: int, path: Path) -> int:
    with ProcessPoolExecutor(1) as writer:  # a child's peak memory starts at its parent's, so this one stays small
        return writer.submit(write, kind, rows, path).result()


def measure(kind: str, rows: int, path: Path, code: Path = ROOT) -> Cost:
    """`code` is the folder that the package is imported from."""
    twbr = [sys.executable, "-c", "from twbr_rllib.cli.main import main; main()"]
    command = [*twbr, "data", "check", str(path), "--env", "HalfCheetah-v5", "--json"]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, cwd=code) as check:
        output = check.stdout.read()
        _, status, usage = os.wait4(check.pid, 0)
    seconds = time.perf_counter() - started
    if status or (result := json.loads(output))["transitions"] + result["dropped"] != rows:
        raise SystemExit(f"`twbr data check` did not read all rows of the {kind} file.")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak_bytes)


def compare(commit: str, rows: int) -> bool:
    """The two take turns, and each is given its quickest of three checks."""
    print(f"| {rows:,} rows | CPU time | At {commit} | Ratio |\n|---|---|---|---|")
    ratios = []
    with TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        for kind in (*KINDS, "CSV"):
            written(kind, rows, path := Path(folder) / "data")
            pairs = [[measure(kind, rows, path, code).cpu_seconds for code in (ROOT, Path(folder))] for _ in range(3)]
            now, then = map(min, zip(*pairs, strict=True))
            ratios.append(now / then)
            print(f"| {kind} | {now:.1f} s | {then:.1f} s | {now / then:.2f} |", flush=True)
    return max(ratios) > MAX_SLOWDOWN


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=1, help="Rows in the large file. The small one has a tenth.")
    parser.add_argument("--against", metavar="COMMIT", help="Compare the time with that of this commit.")
    arguments = parser.parse_args()
    rows, missed = arguments.millions * 1_000_000, False
    if arguments.against:
        sys.exit(compare(arguments.against, rows))
    print(f"| {rows:,} rows | Data | Time | CPU time | Of which start-up | Added memory | CPU time, over a tenth's |")
    print("|---|---|---|---|---|---|---|")
    for kind in KINDS:
        with TemporaryDirectory() as folder:
            costs, path = [], Path(folder) / "data"
            for size in (1000, rows // 10, rows):
                data_bytes = written(kind, size, path)
                costs.append(measure(kind, size, path))
        idle, small, large = costs
        memory, growth = (large.peak_bytes - idle.peak_bytes) / data_bytes, large.cpu_seconds / small.cpu_seconds
        print(
            f"| {kind} | {data_bytes / 1e6:.0f} MB | {large.seconds:.1f} s | {large.cpu_seconds:.1f} s | "
            f"{idle.cpu_seconds:.1f} s | {memory:.2f} × the data | {growth:.1f} × |"
        )
        missed |= large.seconds > MAX_SECONDS * rows / 1e6 or memory > MAX_MEMORY_RATIO or growth > MAX_GROWTH
    sys.exit(missed)


if __name__ == "__main__":
    main()
