"""Measures the error rates in docs/diagnose.md:  python benchmarks/diagnose_calibration.py [--out DIR] [SYSTEM ...]

Logs and results are kept in DIR, so a second run goes on where the first stopped. Empty DIR/results after a change of
code. Exits with status 1 if a target is missed.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from diagnose_logs import CONTROLLERS, OVEN, WEAKER, log

from twbr_rllib.diagnose.diagnosis import diagnose
from twbr_rllib.diagnose.modelling import Model, Modeller
from twbr_rllib.diagnose.shift_test import LEVEL, Verdict, run_shift_test
from twbr_rllib.diagnose.support import Support
from twbr_rllib.records.files import write_atomically
from twbr_rllib.records.messages import silent
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.paths import content_key, default_cache_dir
from twbr_rllib.settings.resolve import resolve_run

LEAST_POWER, LEAST_USABLE = 0.9, 0.85
UNCHANGED, HALVES = "none, another policy", "none, the same policy"
SHIFTED, SHIFTED_OTHER, REWARD = "dynamics, the same policy", "dynamics, another policy", "reward, the same policy"


@dataclass(frozen=True)
class Design:
    policies: tuple[str, ...]  # the first three record the old logs
    old_logs: int
    pairs: int
    old_rows: int
    new_rows: int


BODY = Design(("medium", "expert", "random", "push", "medium, no noise", "expert, no noise"), 3, 42, 20_000, 5000)
DESIGNS = {"Hopper": BODY, "Walker2d": BODY, "HalfCheetah": BODY, OVEN: Design(tuple(CONTROLLERS), 6, 42, 2000, 2000)}


@dataclass(frozen=True)
class Pair:
    system: str
    case: str
    old_policy: str
    old_seed: int
    new_policy: str
    new_seed: int


def pairs_of(system: str, seed: int) -> Iterator[Pair]:
    """The pairs of a case share the old logs, whose models are slow to train, and each has a new log of its own."""
    design = DESIGNS[system]
    for number in range(design.old_logs):
        policy, neighbour = design.policies[number % 3], design.policies[(number + 1) % 3]
        others, old = [one for one in design.policies if one != policy], (policy, seed + number)
        yield Pair(system, HALVES, *old, policy, seed + (0 if system == OVEN else 100) + number)
        if system in (OVEN, "HalfCheetah"):
            yield Pair(system, REWARD, *old, policy, seed + 200 + number)
        for turn, pair in enumerate(range(number, design.pairs, design.old_logs)):
            yield Pair(system, UNCHANGED, *old, others[(turn + number // 3 * 2) % len(others)], seed + 300 + pair)
            yield Pair(system, SHIFTED, *old, policy, seed + 400 + pair)
            yield Pair(system, SHIFTED_OTHER, *old, neighbour, seed + 400 + (pair + 1) % design.pairs)


def logs_of(pair: Pair, folder: Path) -> tuple[Transitions, Transitions]:
    """The oven's old log is the first half of a longer one, and in the case of `HALVES` its new log is the rest."""
    design, change = DESIGNS[pair.system], pair.case.partition(",")[0]
    rest = design.new_rows if pair.system == OVEN else 0
    whole = log(folder, pair.system, pair.old_policy, design.old_rows + rest, pair.old_seed, "none")
    if pair.new_seed == pair.old_seed:
        return whole[: design.old_rows], whole[design.old_rows :]
    return whole[: design.old_rows], log(folder, pair.system, pair.new_policy, design.new_rows, pair.new_seed, change)


def diagnosed(old: Transitions, new: Transitions) -> dict[str, Any]:
    found = diagnose(old, new).summary()
    gain = next((one for one in found["effects"] if one["cause"] == "actions[0]"), None)
    verdicts = {"dynamics": found["dynamics_verdict"], "reward": found["reward_verdict"]}
    return verdicts | {"usable": found["admit_rate"]} | (gain or {})


def tested(old: Transitions, new: Transitions, models: tuple[Model, Model]) -> dict[str, Any]:
    """The verdicts of `diagnose`, without the time that it takes to weigh 20,000 rows."""
    first = run_shift_test(models[0], new, Support.of(old, new, models[0].span))
    second = first if models[1] is models[0] else run_shift_test(models[1], new, Support.of(old, new, 1))
    return {
        "dynamics": first.verdict(first.dynamics) if first else Verdict.CANNOT_TELL,
        "reward": second.verdict(second.reward) if second else Verdict.CANNOT_TELL,
        "confirmed": first and first.dynamics.shares.mean(),
    }


@lru_cache(maxsize=1)
def models_of(old: tuple[Path, str, str, int, int, str]) -> tuple[Model, Model]:
    return Modeller(resolve_run({"env": ""}), default_cache_dir(), silent).models(log(*old), has_rewards=True)


def measured(pair: Pair, out: Path) -> dict[str, Any]:
    path = out / "results" / f"{content_key(pair)}.json"
    if not path.exists():
        old, new = logs_of(pair, out / "logs")
        source = (out / "logs", pair.system, pair.old_policy, len(old), pair.old_seed, "none")
        result = diagnosed(old, new) if pair.system == OVEN else tested(old, new, models_of(source))
        write_atomically(path, json.dumps(vars(pair) | result).encode())
    return json.loads(path.read_text())


def report(results: pd.DataFrame) -> bool:
    """Prints one system's results, and says whether they meet the targets."""
    cases = dict(list(results.groupby("case")))
    for case, rows in cases.items():
        counts = ", ".join(f"{verdict} {(rows['dynamics'] == verdict).sum()}" for verdict in Verdict)
        usable = f" Usable: {rows['usable'].min():.0%} to {rows['usable'].max():.0%}." if "usable" in rows else ""
        rewards = (rows["reward"] == Verdict.SHIFTED).sum()
        print(f"  Change: {case}. {len(rows)} pairs. Dynamics: {counts}. Reward shifted: {rewards}.{usable}")
        if "estimate" in rows and len(gains := rows.dropna(subset="estimate")):
            right = ((gains["low"] <= WEAKER) & (gains["high"] >= WEAKER)).sum()
            low, high = gains["estimate"].min(), gains["estimate"].max()
            print(f"    The gain is named in {len(gains)}, as {low:.2f} to {high:.2f}; {right} ranges hold {WEAKER}.")
    alarms = (cases[UNCHANGED][["dynamics", "reward"]] == Verdict.SHIFTED).mean().max()
    power = (cases[SHIFTED]["dynamics"] == Verdict.SHIFTED).mean()
    is_usable = "usable" not in results or cases[HALVES]["usable"].min() >= LEAST_USABLE
    return bool(alarms <= LEVEL and power >= LEAST_POWER and is_usable)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", metavar="SYSTEM", help=f"of {', '.join(DESIGNS)}; by default all")
    parser.add_argument("--out", type=Path, default=default_cache_dir() / "benchmarks" / "diagnose")
    parser.add_argument("--seed", type=int, default=2000, help="the first; the method was developed on lower ones")
    options = parser.parse_args()
    if unknown := set(options.systems) - set(DESIGNS):
        parser.error(f"there is no system {', '.join(sorted(unknown))}")
    torch.set_num_threads(1)
    (options.out / "results").mkdir(parents=True, exist_ok=True)
    met = []
    for system in options.systems or DESIGNS:
        print(system, flush=True)
        met.append(report(pd.DataFrame([measured(pair, options.out) for pair in pairs_of(system, options.seed)])))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
