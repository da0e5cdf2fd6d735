"""Time and memory of `twbr report` on 1,000 synthetic runs, and their archive's size:  python benchmarks/report_size.py

The runs have real settings and made-up returns, in twelve sweeps: eight over five shifts, two that share an environment
with one of those, an ablation of fourteen methods, and a threshold sweep. Exits with status 1 if a target is missed.
The time's target is judged on CPU time, so that a busy machine can check it.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from twbr_rllib.records.rows import RunSummary
    from twbr_rllib.records.tables import RunRows

MAX_SECONDS, MAX_BYTES, MAX_ARCHIVE_BYTES = 60, 2e9, 5e6
BUDGET, ITERATIONS, GATE_EVERY, ALLOWANCE = 30_000, 60, 15, 6000.0
USUAL = ("twbr", "online_only", "naive")
ABLATION = (*USUAL, "naive_pooled", "naive_kl", "rlpd", "wsrl", "bc_sac", "darc", "oracle")
ABLATION += ("twbr_no_monitor", "twbr_fixed_prior", "twbr_soft", "twbr_clipped")
THRESHOLD_FACTORS = (0.125, 0.5, 1, 2, 8)  # of the default, whose runs the ablation has too


def planned() -> list[tuple[str, dict[str, Any]]]:
    """Each run's sweep and settings."""
    from twbr_rllib.settings.transfer import ReplaySettings

    thresholds = [factor * ReplaySettings().threshold for factor in THRESHOLD_FACTORS]
    shifts = {"shift.level": (0.0, 0.25, 0.5, 0.75, 1.0), "method": USUAL, "seed": range(5)}
    sweeps = {f"shifts-{index}": {"env": [f"Robot{index}-v0"]} | shifts for index in range(8)}
    for recipe in ("expert", "mixed"):
        sweeps[recipe] = {"env": ["Robot0-v0"], "data.recipe": [recipe]} | shifts | {"shift.level": (0.0, 1.0)}
    cheap = {"env": ["Cheap-v0"], "shift.level": [1.0], "seed": range(20)}
    sweeps["ablation"] = cheap | {"method": ABLATION}
    sweeps["threshold"] = cheap | {"method": ["twbr"], "replay.threshold": thresholds, "seed": range(15)}
    return [
        (name, dict(zip(grid, run, strict=True))) for name, grid in sweeps.items() for run in product(*grid.values())
    ]


def write_study(root: Path) -> int:
    """Gives the number of distinct runs."""
    from twbr_rllib.records.rows import RunIdentity, Status
    from twbr_rllib.records.tables import write_run
    from twbr_rllib.settings.resolve import resolve_run

    ids: dict[str, int] = {}
    for sweep, keys in planned():
        settings = resolve_run({"budget": BUDGET, "shift.kind": "mass", "data.recipe": "medium"} | keys)
        text = json.dumps(settings.model_dump(mode="json"))
        number = ids.setdefault(text, len(ids))
        cell = {"env": keys["env"], "shift_kind": "mass", "shift_level": keys["shift.level"], "method": keys["method"]}
        hashes = {"data_hash": str(settings.data.recipe), "physics_hash": str(keys["shift.level"]), "versions": "{}"}
        identity = RunIdentity(
            run_id=f"{number:016x}",
            sweep=sweep,
            variant="",
            seed=keys["seed"],
            budget=BUDGET,
            settings=text,
            **cell | hashes,
        )
        status = Status.FAILED if number % 200 == 199 else Status.FINISHED
        write_run(root / sweep, identity, status, *made_up(number, settings.gate.enabled, keys))
    return len(ids)


def made_up(number: int, is_gated: bool, keys: dict[str, Any]) -> tuple["RunSummary", "RunRows"]:
    import numpy as np

    from twbr_rllib.records.episodes import Purpose
    from twbr_rllib.records.rows import EpisodeRow, GateRow, ProgressRow, RunSummary, Verdict
    from twbr_rllib.records.tables import RunRows

    random, level, history = np.random.default_rng(number), keys["shift.level"], RunRows()
    prior, peak = 2000 - 1000 * level, random.normal(4000 - 1500 * level * keys["method"].startswith("naive"), 150)
    returns, admitted, balance, failures = [prior], 1 - level * 0.9, ALLOWANCE, 0
    for index in range(1, ITERATIONS + 1):
        steps, has_gate = index * BUDGET // ITERATIONS, is_gated and index % GATE_EVERY == 0
        candidate = prior + (peak - prior) * (1 - np.exp(-index / 15)) + random.normal(0, 100 + 1000 / index)
        if has_gate:
            lower, bar = candidate - random.uniform(200, 2500), prior - 100
            verdict = Verdict.PASS if lower > bar else Verdict.HARMFUL if candidate < bar else Verdict.INCONCLUSIVE
            bounds = {"mean": candidate, "lower": lower, "upper": 2 * candidate - lower, "bar": bar}
            gate = {"policy_hash": random.bytes(8).hex(), "episodes": 3, "bound": "betting", "guaranteed": True}
            history.gates.append(GateRow(steps=steps, verdict=verdict, worst_return=lower, **bounds | gate))
        deploys = not is_gated or (has_gate and history.gates[-1].verdict == Verdict.PASS)
        returns.append(candidate if deploys else returns[-1])
        failed = bool(random.random() < 0.1 / index)
        played = 0.0 if failed else max(0.0, candidate)
        balance, failures = balance + played - 0.9 * prior, failures + failed
        purpose = Purpose.GATE if has_gate else Purpose.TRIAL if is_gated else Purpose.COLLECT
        account = {"steps": steps, "balance": balance if is_gated else None}
        episode = {"policy_hash": "", "seed": index, "episode_return": played, "length": BUDGET // ITERATIONS}
        history.episodes.append(EpisodeRow(purpose=purpose, failed=failed, **episode | account))
        state = {"regime": ("I" if admitted > 0.5 or index < 9 else "II") if is_gated else None, "kl_weight": 0.02}
        drifts = dict(zip(("td_drift", "td_drift_admitted"), random.gamma(9, [0.01 + level / 20, 0.01]), strict=True))
        state |= drifts | account | {"admit_rate": admitted * random.uniform(0.9, 1), "threshold": 0.08}
        history.progress.append(ProgressRow(deployed_hash="", deployed_return=returns[-1], failures=failures, **state))
    gains, gap = np.array(returns) - prior, max(0.0, 0.9 * prior - min(returns))
    spent = {"steps_collect": 20_000, "steps_gate": int(random.integers(5000, 9000)) * is_gated, "admit_rate": admitted}
    levels = {"prior_return": prior, "floor": 0.9 * prior, "mean_return": np.mean(returns), "final_return": returns[-1]}
    levels |= {"played_return": np.mean([row.episode_return for row in history.episodes]), "returns_from": "audits"}
    harm = {"stability_gap": gap, "floor_violated": bool(gap), "worst_violated": bool(gap > 50), "failures": failures}
    harm |= ending(history, returns[-1], failures) if is_gated else {}
    summary = RunSummary(worst_drop=gains.min(), final_gain=gains[-1], best_gain=gains.max(), **spent | levels | harm)
    return summary, history


def ending(history: "RunRows", final_return: float, failures: int) -> dict[str, Any]:
    """The columns that only a gated run has."""
    from twbr_rllib.records.rows import Answer, Verdict

    has_passed = history.gates[-1].verdict == Verdict.PASS
    return {
        "steps_trial": 10_000,
        "candidate_failures": failures,
        "failure_return": 0.0,
        "allowance": ALLOWANCE,
        "lowest_balance": min(row.balance for row in history.episodes),
        "answer": Answer.CERTIFIED if has_passed else Answer.BETTER_SO_FAR,
        "episodes_needed": None if has_passed else 12,
        "statement": f"The policy returned {final_return:.0f}. " * 12,  # about as long as a real one
    }


def measure(*command: object) -> tuple[float, float, int]:
    """Seconds by the clock and of CPU, and peak bytes."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed.")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak_bytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="Leave the runs, the report and the archive here.")
    with TemporaryDirectory() as scratch:
        root = parser.parse_args().keep or Path(scratch)
        with ProcessPoolExecutor(1) as writer:  # a child's peak memory starts at its parent's, so this one stays small
            runs = writer.submit(write_study, root / "runs").result()
        seconds, cpu, peak = measure("-m", "twbr_rllib.cli", "report", root / "runs", "--out", root / "report")
        measure(Path(__file__).parents[1] / "scripts" / "archive_results.py", root / "runs", "--out", root / "archive")
        archived = sum(path.stat().st_size for path in (root / "archive").rglob("*") if path.is_file())
        figures, page = len(list(root.glob("report/figures/*.pdf"))), (root / "report" / "report.html").stat().st_size
    print("| Runs | Time | CPU time | Peak memory | Figures | Page | Archive |\n|---|---|---|---|---|---|---|")
    print(
        f"| {runs:,} | {seconds:.0f} s | {cpu:.0f} s | {peak / 1e9:.2f} GB | {figures} | {page / 1e6:.1f} MB | "
        f"{archived / 1e6:.1f} MB |"
    )
    sys.exit(cpu > MAX_SECONDS or peak > MAX_BYTES or archived > MAX_ARCHIVE_BYTES)


if __name__ == "__main__":
    main()
