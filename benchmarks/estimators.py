"""Measures docs/mismatch-accuracy.md. The truth is twin rows: the same (s, a), stepped in the target's simulator.

python benchmarks/estimators.py [--out DIR] [--seeds 2] [--tasks ENV ...] [STUDY ...]

Each measurement is kept in DIR, so a second run goes on where the first stopped. Empty DIR after a change of code.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import pandas as pd
import torch
from assessment import Assessment, assess
from scipy.stats import spearmanr

from twbr_rllib.data.collection import collect
from twbr_rllib.data.loading import Dataset
from twbr_rllib.data.named_policies import named_policy
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.envs.twins import twin_rows
from twbr_rllib.learning.pretraining import cached_model
from twbr_rllib.loop.assembly import build_learner
from twbr_rllib.loop.derivation import with_derived
from twbr_rllib.loop.run import Run
from twbr_rllib.loop.sampler import LocalEpisodes
from twbr_rllib.mismatch.ensemble import DynamicsModel
from twbr_rllib.records.files import build_once
from twbr_rllib.records.messages import silent
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.paths import content_key, default_cache_dir
from twbr_rllib.settings.resolve import resolve_run, shipped_folder
from twbr_rllib.settings.transfer import EstimatorSettings, ReplaySettings
from twbr_rllib.settings.yaml_text import read_yaml

Row = dict[str, Any]
Cell = tuple[Callable[..., Row], Row]  # a measurement and its arguments

OFFLINE_ROWS, ONLINE_ROWS, TWIN_STRIDE = 20_000, 5_000, 5
FIRST_SEED = 100  # the defaults were chosen on lower ones
THRESHOLD = ReplaySettings().threshold
CHEETAH = "HalfCheetah-v5"
MAIN_SHIFTS = {CHEETAH: ("mass", 0.5), "Hopper-v5": ("mass", 1), "Walker2d-v5": ("mass", 1), "Pendulum-v1": ("mass", 1)}
LEVELS, STRENGTHS = (0.25, 0.5, 1), (0, 0.25, 0.5, 0.75, 1)


class Slipping(gymnasium.ActionWrapper):
    """One action in twenty does not reach the motors."""

    def action(self, action: np.ndarray) -> np.ndarray:
        return action * (self.np_random.random() >= 0.05)


def target_of(env: str, kind: str | None = None, level: float = 0, **more: Any) -> Row:
    return {"env": env, "shift": {"kind": kind, "level": level}, **more}


def record(target: Row, rows: int, seed: int, policy: str = "medium", slips: bool = False) -> Transitions:
    with make_env(resolve_run(target)) as env:
        sampler = named_policy(policy, target["env"], describe(env), deterministic=False, noise=None)
        return collect(Slipping(env) if slips else env, [sampler], rows, seed)


@dataclass(frozen=True)
class Source:
    env: str
    seed: int
    kind: str = "single"

    @cached_property
    def rows(self) -> Transitions:
        if self.kind != "mixed":
            return record(target_of(self.env), OFFLINE_ROWS, self.seed, slips=self.kind == "slipping")
        targets, share = [target_of(self.env, "actuator", level) for level in STRENGTHS], OFFLINE_ROWS // len(STRENGTHS)
        return Transitions.concatenate([record(each, share, 10 * self.seed + n) for n, each in enumerate(targets)])

    @cached_property
    def model(self) -> DynamicsModel:
        settings, dataset = resolve_run({"env": self.env}), Dataset(self.rows, self.rows.content_hash(), ())
        with make_env(settings) as env:
            return cached_model(settings, describe(env), dataset, default_cache_dir(), silent)

    def assess(self, target: Row, policy: str = "medium", stride: int = 1) -> Assessment:
        settings = resolve_run(target)
        online = record(target, ONLINE_ROWS, 100 * self.seed, policy, slips=self.kind == "slipping")
        with make_env(settings) as env:
            return assess(self.rows[::stride], online, describe(env), settings, self.model)


source = lru_cache(maxsize=1)(Source)


@lru_cache(maxsize=1)
def true_errors(env: str, kind: str | None, level: float, seed: int) -> np.ndarray:
    target = target_of(env, kind, level) | {"mismatch.estimator": "oracle"}
    return source(env, seed).assess(target, stride=TWIN_STRIDE).mismatch.gap.numpy()


def accuracy(env: str, kind: str | None, level: float, policy: str, estimator: str, seed: int) -> Row:
    found = source(env, seed).assess(target_of(env, kind, level) | {"mismatch.estimator": estimator}, policy)
    truth = true_errors(env, kind, level, seed)
    scores, admitted = found.mismatch.bound[::TWIN_STRIDE], found.weights[::TWIN_STRIDE] > 0
    return {
        "rank correlation": spearmanr(scores, truth).statistic if kind and scores.std() > 0 else None,
        "admitted": found.admit_rate,
        "truly within": float(np.mean(truth <= THRESHOLD)),
        "admitted, but past twice": float(np.mean(truth[admitted] > 2 * THRESHOLD)) if admitted.any() else None,
    }


def matching(level: float, seed: int) -> Row:
    found = source(CHEETAH, seed, "mixed").assess(target_of(CHEETAH, "actuator", level))
    is_right = np.repeat(np.equal(STRENGTHS, level), OFFLINE_ROWS // len(STRENGTHS))
    matches = found.matches[found.episode_of_row]
    precision = float(is_right[matches].mean()) if matches.any() else 0.0
    return {"precision": precision, "recall": float(matches[is_right].mean()), "admitted": found.admit_rate}


def rare_outcomes(estimator: str, seed: int) -> Row:
    data, target = source(CHEETAH, seed, "slipping"), target_of(CHEETAH)
    admitted = data.assess(target | {"mismatch.estimator": estimator}).weights > 0
    slipped = data.assess(target | {"mismatch.estimator": "oracle"}).mismatch.gap.numpy() > 0.01
    rates = {"rare admitted": admitted[slipped], "common admitted": admitted[~slipped], "rare": slipped}
    return {name: float(rows.mean()) for name, rows in rates.items()}


def reward_shift(change: str, reward: str, seed: int) -> Row:
    data, target = source(CHEETAH, seed), target_of(CHEETAH, env_config=json.loads(change))
    found, rows = data.assess(target | {"replay.reward": reward}), data.rows[::TWIN_STRIDE]
    assert found.mismatch.reward is not None
    with make_env(resolve_run(target)) as env:
        error = twin_rows(env, rows).rewards - rows.rewards
    if reward == "relabel":
        error -= found.mismatch.reward.change[::TWIN_STRIDE].numpy()
    return {
        "reward only": found.reward_only_share,
        "admitted": found.admit_rate,
        "reward error": float(np.sqrt(np.mean(error**2)) / rows.rewards.std()),
    }


def gated_run(estimator: str, level: float, seed: int) -> Row:
    demo = {k: v for k, v in read_yaml(shipped_folder() / "demo.yaml").items() if k not in ("name", "seeds", "grid")}
    settings = resolve_run(demo | {"shift.level": level, "seed": seed, "mismatch.estimator": estimator})
    settings = with_derived(settings, default_cache_dir())
    with make_env(settings) as env:
        learner = build_learner(settings, default_cache_dir())
        run = Run(settings, describe(env).max_episode_steps, learner, LocalEpisodes(env))
        while not run.done:
            run.step()
    summary = run.summary()
    return {name: getattr(summary, name) for name in ("floor_violated", "prior_return", "final_return", "admit_rate")}


def accuracy_of(
    env: str, kind: str | None, level: float, seed: int, policy: str = "medium", estimator: str = "ensemble"
) -> Cell:
    return accuracy, {"env": env, "kind": kind, "level": level, "policy": policy, "estimator": estimator, "seed": seed}


def ranking(tasks: list[str], seeds: range) -> Iterator[Cell]:
    for env, seed in product(tasks, seeds):
        yield from (accuracy_of(env, kind, level, seed) for kind, level in (MAIN_SHIFTS[env], (None, 0)))


def shifts(tasks: list[str], seeds: range) -> Iterator[Cell]:
    for env in tasks:
        kinds = ("mass", "actuator", *(("length", "gravity") if env == "Pendulum-v1" else ("damping", "friction")))
        yield from (accuracy_of(env, kind, level, seeds[0]) for kind, level in product(kinds, LEVELS))


def estimators(tasks: list[str], seeds: range) -> Iterator[Cell]:
    cases = [(*MAIN_SHIFTS[CHEETAH], "medium"), (None, 0, "medium"), (None, 0, "expert")]
    scoring = [name for name in EstimatorSettings.BUILT_IN if name != "reward_correction"]
    for (kind, level, policy), estimator in product(cases, scoring):
        yield accuracy_of(CHEETAH, kind, level, seeds[0], policy, estimator)


def sources(tasks: list[str], seeds: range) -> Iterator[Cell]:
    return ((matching, {"level": level, "seed": seed}) for seed in seeds for level in (0, 0.5, 1))


def chance(tasks: list[str], seeds: range) -> Iterator[Cell]:
    return ((rare_outcomes, {"estimator": name, "seed": seeds[0]}) for name in ("ensemble", "transition_ratio"))


def rewards(tasks: list[str], seeds: range) -> Iterator[Cell]:
    changes = ('{"ctrl_cost_weight": 0.5}', '{"forward_reward_weight": -1}')
    for change, reward in product(changes, ("filter", "relabel")):
        yield reward_shift, {"change": change, "reward": reward, "seed": seeds[0]}


def floor(tasks: list[str], seeds: range) -> Iterator[Cell]:
    return ((gated_run, {"estimator": "random", "level": level, "seed": seed}) for level in (0.25, 1) for seed in seeds)


STUDIES = {study.__name__: study for study in (ranking, shifts, estimators, sources, chance, rewards, floor)}


def measured(cell: Cell, out: Path) -> Row:
    measure, arguments = cell

    def store(folder: Path) -> None:
        (folder / "row.json").write_text(json.dumps(measure(**arguments), default=float))

    return json.loads((build_once(out / content_key(measure.__name__, arguments), store) / "row.json").read_text())


def table(cells: list[Cell], out: Path) -> str:
    """The mean over the seeds, and their range."""

    def summary(values: pd.Series) -> str:
        return f"{values.mean():.3f}" + (f" ({values.min():.3f}, {values.max():.3f})" if values.nunique() > 1 else "")

    results = pd.DataFrame([measured(cell, out) for cell in cells], dtype=float)
    keys = pd.DataFrame([arguments for _, arguments in cells]).drop(columns="seed").fillna("none")
    return results.groupby([keys[name] for name in keys], sort=False).agg(summary).to_string()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"any of {', '.join(STUDIES)}; by default all")
    parser.add_argument("--out", type=Path, default=Path("results/estimators"))
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--tasks", nargs="+", choices=MAIN_SHIFTS, default=list(MAIN_SHIFTS), help="by default, all")
    options = parser.parse_args()
    if options.seeds < 1 or set(options.studies) - set(STUDIES):
        parser.error(f"give at least one seed, and studies from {', '.join(STUDIES)}")
    torch.set_num_threads(1)
    for name in options.studies or STUDIES:
        cells = list(STUDIES[name](options.tasks, range(FIRST_SEED, FIRST_SEED + options.seeds)))
        print(f"\n{name}\n{table(cells, options.out)}", flush=True)


if __name__ == "__main__":
    main()
