"""A sweep of many tiny trials: whether memory or the cost of a trial grows, and whether a process is left behind.

python benchmarks/many_trials.py [TRIALS]

It exits with status 1 if one of them does.
"""

import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

BLOCKS = 5
MAX_MEMORY_GROWTH, MAX_COST_GROWTH = 1.1, 1.25  # from the first block to the last
ROLES = ("driver", "trial", "MLflow", "Ray")

# Each seed trains its own priors, and each run holds gates and so writes checkpoints.
SWEEP = {
    "env": "Pendulum-v1",
    "env_config": {"max_episode_steps": 10},
    "data": {"recipe": "medium", "rows": 300},
    "budget": 400,
    "gate": {"count": 2},
    "collect": {"episodes": 4},
    "audit": {"episodes": 2},
    "networks": {"hidden": [16]},
    "pretrain": {"cloning_updates": 20, "offline_updates": 20},
    "mismatch": {"hidden": [16], "pretrain_updates": 20, "updates": 5},
    "learner": {"batch_size": 32, "update_ratio": 0.05, "critic_warmup": 0},
    "resources": {"max_concurrent_trials": 1},
}


@dataclass(frozen=True)
class Reading:
    trials: int
    megabytes: Counter[str]  # resident, by role
    cpu_seconds: Counter[str]  # so far


class Family:
    """The driver and all that it has started, also those that have ended since."""

    def __init__(self, driver: int) -> None:
        self._driver = psutil.Process(driver)
        self.roles: dict[psutil.Process, str] = {}
        self._cpu_seconds: dict[psutil.Process, float] = {}

    def read(self, trials: int) -> Reading:
        megabytes: Counter[str] = Counter()
        for process in (self._driver, *self._driver.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                self.roles[process] = role = self._role(process)
                self._cpu_seconds[process] = sum(process.cpu_times()[:2])
                megabytes[role] += process.memory_info().rss / 2**20
        cpu_seconds: Counter[str] = Counter()
        for process, seconds in self._cpu_seconds.items():
            cpu_seconds[self.roles[process]] += seconds
        return Reading(trials, megabytes, cpu_seconds)

    def survivors(self) -> list[psutil.Process]:
        alive = psutil.wait_procs(self.roles, timeout=10)[1]
        return [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]

    def _role(self, process: psutil.Process) -> str:
        command = " ".join(process.cmdline())
        if process == self._driver:
            return "driver"
        if "mlflow_backlog" in command:
            return "MLflow"
        return "trial" if command.startswith("ray::") and "Agent" not in command else "Ray"


def sweep(trials: int, folder: Path) -> tuple[list[Reading], Family]:
    """Takes a reading as each trial ends."""
    (folder / "many.yaml").write_text(json.dumps(SWEEP | {"seeds": trials}))
    command = [sys.executable, "-m", "twbr_rllib.cli", "sweep", "many.yaml", "--cache-dir", "cache"]
    variables = {name: value for name, value in os.environ.items() if name != "MLFLOW_TRACKING_URI"}
    with subprocess.Popen(
        command, cwd=folder, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as driver:
        family, readings, output = Family(driver.pid), [], []
        for line in driver.stderr:
            output.append(line)
            if ended := re.search(r"\] (\d+)/\d+ finished", line):
                readings.append(family.read(int(ended[1])))
    if driver.returncode or len(readings) != trials:
        sys.exit("".join(output))
    return readings, family


def cost(first: Reading, last: Reading, *roles: str) -> float:
    """CPU-seconds a trial."""
    return sum(last.cpu_seconds[role] - first.cpu_seconds[role] for role in roles) / (last.trials - first.trials)


def main(trials: int) -> bool:
    started_at = time.monotonic()
    with TemporaryDirectory() as scratch:
        readings, family = sweep(trials, Path(scratch))
    survivors = family.survivors()
    # The first trials pay for the imports, and the last one's process has gone when it is announced.
    first, last = trials // 20, trials - 2
    marks = [readings[first + round(block * (last - first) / BLOCKS)] for block in range(BLOCKS + 1)]
    blocks = list(pairwise(marks))

    titles = ["Trials", *(f"{role}, MB" for role in ROLES[:3]), *(f"{role}, CPU-s a trial" for role in (*ROLES, "all"))]
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for start, end in blocks:
        memory = [f"{end.megabytes[role]:.0f}" for role in ROLES[:3]]
        costs = [f"{cost(start, end, *roles):.3f}" for roles in (*zip(ROLES), ROLES)]
        print(f"| {' | '.join([f'{start.trials + 1} to {end.trials}', *memory, *costs])} |")

    memory_growth = marks[-1].megabytes["driver"] / marks[1].megabytes["driver"]
    cost_growth = cost(*blocks[-1], *ROLES) / cost(*blocks[0], *ROLES)
    kilobytes = 1024 * (marks[-1].megabytes["driver"] - marks[1].megabytes["driver"]) / (last + 1 - marks[1].trials)
    print(f"\nLast block over first: driver memory {memory_growth:.3f} ({kilobytes:.0f} kB a trial).")
    print(f"Last block over first: cost of a trial {cost_growth:.2f}.")
    print(f"The first trial ended after {readings[0].cpu_seconds.total():.1f} CPU-s.")
    print(f"All took {readings[-1].cpu_seconds.total():.0f} CPU-s, and {time.monotonic() - started_at:.0f} s.")
    print(f"Processes: {dict(Counter(family.roles.values()))}. Left behind: {len(survivors)}.")
    return memory_growth <= MAX_MEMORY_GROWTH and cost_growth <= MAX_COST_GROWTH and not survivors


if __name__ == "__main__":
    sys.exit(0 if main(int(sys.argv[1]) if len(sys.argv) > 1 else 200) else 1)
