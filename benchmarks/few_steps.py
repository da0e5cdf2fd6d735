"""What default runs reach in few steps, with the gate on and every step counted. docs/results.md has the figures.

    python benchmarks/few_steps.py locomotion --jobs 2
    python benchmarks/few_steps.py locomotion small --seeds 0    # only prints what has been measured

Each run is added to benchmarks/tables/few_steps.jsonl, and one that is there is not repeated.
"""

import argparse
import json
import time
from collections.abc import Iterator
from functools import cache
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd
from scipy import stats

from twbr_rllib.data.collection import collect
from twbr_rllib.data.formats import parquet
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.envs.odrl import PLAIN_ANT
from twbr_rllib.loop.assembly import build_learner
from twbr_rllib.loop.derivation import with_derived
from twbr_rllib.loop.run import Run
from twbr_rllib.loop.sampler import LocalEpisodes
from twbr_rllib.nets.threads import use_one_thread
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.modes import exploring
from twbr_rllib.policies.rollout import play_episode
from twbr_rllib.policies.uniform import UniformPolicy
from twbr_rllib.records.files import build_once
from twbr_rllib.settings.paths import content_key, default_cache_dir
from twbr_rllib.settings.resolve import resolve_run

Values = dict[str, Any]

TABLE = Path(__file__).parent / "tables" / "few_steps.jsonl"
FIRST_TEST_SEED, TEST_STEPS, MOST_TEST_EPISODES = 2**31 - 1000, 10_000, 100
BASELINES = ("online_only", "naive")
ABLATIONS = ("twbr_fixed_anchor", "twbr_no_rollouts", "twbr_paper")


def target(env: str, data: Any, budget: int, kind: str | None = None, level: float = 1.0, **more: Any) -> Values:
    return {"env": env, "data": data, "budget": budget, **more} | (
        {"shift": {"kind": kind, "level": level}} if kind else {}
    )


TWO_TYPES = {"recipe": "mixed", "shift.levels": [0, 1]}
LOCOMOTION = {
    "HalfCheetah, no shift": target("HalfCheetah-v5", "mixed", 15_000),
    "HalfCheetah, motors ×0.75": target("HalfCheetah-v5", "mixed", 15_000, "actuator", 0.5),
    "HalfCheetah, motors ×0.5": target("HalfCheetah-v5", "mixed", 15_000, "actuator"),
    "HalfCheetah, mass ×2": target("HalfCheetah-v5", "mixed", 15_000, "mass"),
    "Hopper, mass ×1.25": target("Hopper-v5", "medium", 30_000, "mass"),
    "Walker2d, mass ×1.25": target("Walker2d-v5", "medium", 30_000, "mass"),
}
SMALL = {
    "Drone, no shift": target("twbr/Drone-v0", "medium", 1280),
    "Dosing, no shift": target("twbr/Dosing-v0", "expert", 1280),
    "Two drones, mixed data": target("twbr/Drone-v0", TWO_TYPES, 1280, "payload", env_config={"drones": 2}),
    "Dosing, mixed data": target("twbr/Dosing-v0", TWO_TYPES, 1280, "patient"),
}
HELD_OUT = {
    "Ant, mass ×1.5": target("Ant-v5", "medium", 30_000, env_config=PLAIN_ANT, shift={"kind": "mass", "value": 1.5}),
    "Pusher, motors ×0.5": target(
        "Pusher-v5",
        None,
        10_000,
        shift={"kind": "twbr_rllib.envs.shifts.actuator:apply", "range": [1, 0.5], "level": 1},
    ),
}
TARGETS = LOCOMOTION | SMALL | HELD_OUT
SUITES = {
    "locomotion": (list(LOCOMOTION), BASELINES),
    "small": (list(SMALL), BASELINES),
    "held-out": (list(HELD_OUT), ("online_only",)),
    "ablations": (["HalfCheetah, motors ×0.5", "Two drones, mixed data"], ABLATIONS),
    "threshold": ([*LOCOMOTION, *SMALL], ("twbr_moving_threshold",)),
}


def iterations(values: Values) -> Iterator[tuple[Run, float]]:
    """The run after each of its iterations, with their CPU-seconds so far. Pretraining is left out."""
    settings = with_derived(resolve_run(values | {"audit.episodes": 0}), default_cache_dir())
    with make_env(settings) as env:
        learner, seconds = build_learner(settings, default_cache_dir()), 0.0
        run = Run(settings, describe(env).max_episode_steps, learner, LocalEpisodes(env))
        while not run.done:
            start = time.process_time()
            run.step()
            seconds += time.process_time() - start
            yield run, seconds


def old_data(task: Values) -> str:
    """For a task with no recipe: 50,000 noisy steps of a policy that was trained on it, unshifted, for its budget."""
    nominal = {key: value for key, value in task.items() if key not in ("shift", "data")}

    def record(folder: Path) -> None:
        with make_env(resolve_run(nominal)) as env:
            parquet.write(collect(env, [UniformPolicy(describe(env))], 10_000, 0), None, folder / "random.parquet")
            *_, (run, _) = iterations(nominal | {"data": str(folder / "random.parquet"), "method": "twbr_no_monitor"})
            parquet.write(collect(env, [exploring(run.deployed)], 50_000, 1), None, folder / "rows.parquet")

    return str(build_once(default_cache_dir() / "few-steps" / content_key(nominal), record) / "rows.parquet")


def measure(cell: tuple[int, str, str]) -> Values:
    use_one_thread()
    seed, name, method = cell
    task = TARGETS[name] | {"data": TARGETS[name]["data"] or old_data(TARGETS[name])}
    policies: dict[str, Policy] = {}
    for run, seconds in iterations(task | {"method": method, "seed": seed, "gate.enabled": True}):  # noqa: B007
        policies |= run.state.policies
    with make_env(run.settings) as env:
        horizon = describe(env).max_episode_steps
        seeds = range(FIRST_TEST_SEED, FIRST_TEST_SEED + min(TEST_STEPS // horizon, MOST_TEST_EPISODES))

        @cache
        def tested(policy_hash: str) -> float:
            return fmean(play_episode(env, policies[policy_hash], each, horizon).total_reward() for each in seeds)

        progress, episodes, answer = run.history.progress, run.history.episodes, str(run.summary().answer)
        spans = [
            after.steps - before for after, before in zip(progress, [0, *(row.steps for row in progress)], strict=False)
        ]
        deployed = [tested(row.deployed_hash) for row in [progress[0], *progress[:-1]]]
        whole = [row for row in episodes if not row.cut_short]
        tested_last = run.history.gates[-1].policy_hash if answer == "better_so_far" else run.deployed.hash
        return {
            "target": name,
            "method": method,
            "seed": seed,
            "answer": answer,
            "prior": tested(progress[0].deployed_hash),
            "final": tested(run.deployed.hash),
            "offered": tested(tested_last),  # the policy that is better so far, where that is the answer
            "deployed": fmean(deployed, spans),  # these two are averaged over the budget's steps
            "played": fmean([row.episode_return for row in whole], [row.length for row in whole]),
            "seconds": seconds,
        }


def measured() -> pd.DataFrame:
    return pd.read_json(TABLE, lines=True) if TABLE.exists() else pd.DataFrame(columns=["seed", "target", "method"])


def interval(values: pd.Series) -> str:
    if not values.sem() > 0:
        return f"{values.mean():+.3g}"
    low, high = stats.t.interval(0.95, len(values) - 1, values.mean(), values.sem())
    return f"{values.mean():+.3g} ({low:+.3g} to {high:+.3g})"


def report(rows: pd.DataFrame, others: tuple[str, ...]) -> None:
    """A target's gains are divided by their mean over its methods and seeds, so that each target counts alike."""
    rows = rows.assign(certified=rows["answer"] == "certified", runs=1)
    means = dict.fromkeys(("prior", "final", "offered", "deployed", "played", "seconds"), "mean")
    table = rows.groupby(["target", "method"]).agg(means | {"certified": "sum", "runs": "sum"})
    print(table.join(rows.groupby(["target", "method"])["final"].std().rename("sd")).round(1).to_string())
    for measure in ("played", "deployed", "final", "offered"):
        gains = rows.assign(gain=rows[measure] - rows["prior"])
        gains["gain"] /= gains.groupby("target")["gain"].transform(lambda each: each.abs().mean() or 1.0)
        by_method = (
            gains.pivot(index=["seed", "target"], columns="method", values="gain").dropna().groupby("seed").mean()
        )
        for other in by_method.columns.intersection(list(others)):
            lead = (by_method["twbr"] - by_method[other]) / abs(by_method[other].mean())
            print(f"Lead over {other} in `{measure}`, as a share of its gain over the prior: {interval(lead)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=1000, help="The defaults were chosen on seeds below 1000.")
    parser.add_argument("--jobs", type=int, default=1)
    asked = parser.parse_args()
    for names, others in map(SUITES.get, asked.suites):
        done = set(measured()[["seed", "target", "method"]].itertuples(index=False, name=None))
        cells = product(range(asked.first_seed, asked.first_seed + asked.seeds), names, ("twbr", *others))
        with get_context("spawn").Pool(asked.jobs) as pool:
            for row in pool.imap_unordered(measure, [cell for cell in cells if cell not in done]):
                with TABLE.open("a") as file:
                    print(json.dumps(row), file=file)
        rows = measured()
        report(rows[rows["target"].isin(names) & rows["method"].isin(["twbr", *others])], others)


if __name__ == "__main__":
    main()
