"""Error rates and time of `twbr diagnose` on HalfCheetah:  python benchmarks/diagnose_calibration.py

The trials take turns among three offline datasets, whose models are cached; every trial has fresh online data. The time
is that of one whole command, with an empty cache. Exits with status 1 if a target is missed. With --contacts, it
measures a known failure instead: a steady push on Hopper, against a random policy's data.
"""

import argparse
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from twbr_rllib.data.collection import collect
from twbr_rllib.data.formats import parquet
from twbr_rllib.data.named_policies import named_policy
from twbr_rllib.diagnose.assessor import Assessor
from twbr_rllib.diagnose.logs import system_of
from twbr_rllib.diagnose.shift_test import ShiftTest, run_shift_test
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.policies.scripted import ScriptedPolicy
from twbr_rllib.policies.uniform import UniformPolicy
from twbr_rllib.records.messages import silent
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.paths import default_cache_dir
from twbr_rllib.settings.resolve import resolve_run

ENV, OFFLINE_ROWS, ONLINE_ROWS, MAX_SECONDS = "HalfCheetah-v5", 20_000, 5_000, 60
# Each offline dataset's policies, and the different ones that take turns online.
DATASETS = [
    (["medium"], ["expert", "random"]),
    (["expert"], ["medium", "random"]),
    (["medium", "expert"], ["random", "expert"]),
]
MASS = {"shift": {"kind": "mass", "level": 0.5}}


@dataclass(frozen=True)
class Case:
    name: str
    other_policy: bool
    is_right: Callable[[ShiftTest], bool]
    target: dict = field(default_factory=dict)
    least_right: float = 0.9


CASES = [
    Case("same physics, another policy", True, lambda test: not (test.dynamics.shifted or test.reward.shifted)),
    Case("mass ×1.5, an old policy", False, lambda test: test.dynamics.shifted, MASS),
    Case("mass ×1.5, another policy", True, lambda test: test.dynamics.shifted, MASS, least_right=0),
    Case(
        "control cost ×5, an old policy",
        False,
        lambda test: test.reward.shifted and not test.dynamics.shifted,
        {"env_config": {"ctrl_cost_weight": 0.5}},
    ),
]


def record(policies: list[str], rows: int, seed: int, target: dict) -> Transitions:
    with make_env(resolve_run({"env": ENV, **target})) as env:
        players = [named_policy(name, ENV, describe(env), deterministic=False, noise=None) for name in policies]
        return collect(env, players, rows, seed)


def measure(case: Case, assessors: list[Assessor], seeds: range) -> bool:
    tests, wrong = [], []
    for trial, seed in enumerate(seeds):
        turn, dataset = divmod(trial, len(DATASETS))
        choices = DATASETS[dataset][case.other_policy]
        policy = choices[turn % len(choices)]
        tests.append(run_shift_test(assessors[dataset], record([policy], ONLINE_ROWS, seed, case.target)))
        if not case.is_right(tests[-1]):
            wrong.append(f"{'+'.join(DATASETS[dataset][0])} to {policy}")
    dynamics, reward = [test.dynamics for test in tests], [test.reward for test in tests]
    shares = [finding.shares.mean() for finding in dynamics]
    print(
        f"{case.name}: right in {len(tests) - len(wrong)} of {len(tests)}. Dynamics called shifted in "
        f"{sum(one.shifted for one in dynamics)} (confirmed misses {min(shares):.0%} to {max(shares):.0%}), reward in "
        f"{sum(one.shifted for one in reward)}. Wrong: {', '.join(wrong) or 'none'}.",
        flush=True,
    )
    return len(tests) - len(wrong) >= case.least_right * len(tests)


def is_quick(offline: Transitions, online: Transitions) -> bool:
    """Judged by CPU time, which other work on the machine does not stretch. The command uses one thread."""
    with TemporaryDirectory() as folder:
        for name, rows in (("old", offline), ("new", online)):
            parquet.write(rows, None, Path(folder, f"{name}.parquet"))
        command = [sys.executable, "-m", "twbr_rllib.cli", "diagnose", "old.parquet", "new.parquet"]
        start, variables = time.perf_counter(), os.environ | {"TWBR_CACHE_DIR": str(Path(folder, "cache"))}
        subprocess.run(command, cwd=folder, env=variables, check=True, capture_output=True)
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(f"One command, with an empty cache: {used:.0f} CPU-seconds, {time.perf_counter() - start:.0f} by the clock.")
    return used < MAX_SECONDS


def push(observation: object) -> list[float]:
    return [0.5, 0.5, 0.5]


def measure_contacts(trials: int) -> None:
    settings = resolve_run({"env": "Hopper-v5"})
    with make_env(settings) as env:
        old = collect(env, [UniformPolicy(describe(env))], OFFLINE_ROWS, 0)
        assessor = Assessor.of(old, system_of(old), settings, default_cache_dir(), silent)
        steady = ScriptedPolicy.named("diagnose_calibration:push", 0.3, describe(env))
        found = [run_shift_test(assessor, collect(env, [steady], 2000, 1 + seed)).dynamics for seed in range(trials)]
    shares = [finding.shares.mean() for finding in found]
    alarms = sum(finding.shifted for finding in found)
    print(f"False alarms in {alarms} of {trials} (confirmed misses {min(shares):.0%} to {max(shares):.0%}).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20, help="for each case")
    parser.add_argument("--seed", type=int, default=1000, help="the first; the test's constants were set on 0 to 106")
    parser.add_argument("--contacts", action="store_true", help="measure the known failure on Hopper")
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.contacts:
        return measure_contacts(options.trials)
    old = [record(policies, OFFLINE_ROWS, options.seed + number, {}) for number, (policies, _) in enumerate(DATASETS)]
    settings = resolve_run({"env": ENV})
    assessors = [Assessor.of(rows, system_of(rows), settings, default_cache_dir(), silent) for rows in old]
    seed, met = options.seed + len(DATASETS), []
    for case in CASES:
        met.append(measure(case, assessors, range(seed, seed + options.trials)))
        seed += options.trials
    met.append(is_quick(old[0], record(["medium"], ONLINE_ROWS, seed, MASS)))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
