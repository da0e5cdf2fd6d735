"""The tutorial of docs/batch.md: how long its commands take, and how many seeds certify a better policy.

python benchmarks/batch_rounds.py [SEEDS] [--timing]
"""

import argparse
import contextlib
import io
import json
import re
import resource
import runpy
import shlex
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from twbr_rllib.cli.main import build_app

PAGE = Path(__file__).resolve().parents[1] / "docs" / "batch.md"
ROUNDS = 10

Twbr = Callable[[str], dict]
seconds: dict[str, list[tuple[float, float]]] = defaultdict(list)


def in_process(line: str) -> dict:
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.redirect_stderr(io.StringIO()):
        build_app()([*shlex.split(line), "--json"], standalone_mode=False)
    return json.loads(output.getvalue())


def timed(line: str) -> dict:
    """In a process of its own, as a user runs it."""
    start, cpu = time.perf_counter(), _cpu_seconds()
    command = [sys.executable, "-m", "twbr_rllib.cli", *shlex.split(line), "--json"]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    seconds[line.split()[1]].append((time.perf_counter() - start, _cpu_seconds() - cpu))
    return json.loads(output)


def _cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def rounds(twbr: Twbr, folder: str, seed: int) -> Iterator[dict]:
    robot = runpy.run_path("robot.py")["run"]
    twbr(f"batch init rig.yaml --out {folder} seed={seed}")
    for number in range(1, ROUNDS + 1):
        robot(Path(twbr(f"batch propose {folder}")["folder"]), f"{folder}-{number}.csv", seed)
        yield twbr(f"batch record {folder} {folder}-{number}.csv --close")  # the robot may have stopped a candidate


def true_return(policy: str) -> dict:
    return in_process(f"evaluate {policy} --env Pendulum-v1 --shift actuator=1")


def first_better(seed: int) -> str:
    """Better: over 20 fresh episodes of each, its 95% interval lies above the prior's."""
    folder = f"seed{seed}"
    for result in rounds(in_process, folder, seed):
        if result["answer"] == "certified":
            prior = true_return(f"{folder}/rounds/1/prior-cloned.onnx")
            tuned = true_return(f"{folder}/rounds/{result['round']}/candidate.onnx")
            if tuned["lower"] > prior["upper"]:
                return f"round {result['round']}, from {prior['mean_return']:.0f} to {tuned['mean_return']:.0f}"
    return "not within ten rounds"


def time_all_rounds() -> None:
    for result in rounds(timed, "timed", seed=0):
        means = ", ".join(f"{mean:.0f}" for mean in result["mean_returns"])
        print(f"Round {result['round']}: {result['verdict']}, with mean returns of {means}", flush=True)
    in_process("export timed --out deploy")
    print(f"The policy that is deployed after round {ROUNDS}: {true_return('deploy/policy.onnx')['mean_return']:.0f}")
    timed("batch amend timed 2 --reason timing")
    for command, times in seconds.items():
        wall, cpu = map(max, zip(*times, strict=True))
        print(f"The slowest {command}: {wall:.1f} s, and {cpu:.1f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("seeds", type=int, nargs="?", default=3)
    parser.add_argument("--timing", action="store_true", help="also time the commands of all ten rounds")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, text in re.findall(r"^```\w+\n# (\S+)\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL):
            Path(name).write_text(text)
        in_process(re.findall(r"^twbr (collect .*)", PAGE.read_text(), re.MULTILINE)[0])
        for seed in range(options.seeds):
            print(f"Seed {seed}: {first_better(seed)}", flush=True)
        if options.timing:
            time_all_rounds()


if __name__ == "__main__":
    main()
