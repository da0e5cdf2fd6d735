"""TWBR on a heavier pendulum whose speed is hidden, with and without a history:  python benchmarks/histories.py

The old data is an expert's, who saw the speed; that column is removed. Exits with status 1 unless the history helps on
every seed.
"""

import argparse
import json
import sys
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium
import pandas as pd
from gymnasium.wrappers import TransformObservation

from twbr_rllib.cli.main import main as twbr
from twbr_rllib.data.formats import parquet
from twbr_rllib.data.loading import load_offline
from twbr_rllib.settings.paths import default_cache_dir
from twbr_rllib.settings.task import TaskSettings

SWEEP = {
    "env": "histories:blind_pendulum",
    "code": [str(Path(__file__).resolve())],
    "data": "old.parquet",
    "budget": 8000,
    "networks": {"hidden": [64, 64]},
    "learner": {"batch_size": 128, "discount": 0.97},
    "pretrain": {"cloning_updates": 2000, "offline_updates": 4000},
    "mismatch": {"hidden": [64, 64], "pretrain_updates": 2000},
    "audit": {"episodes": 10},
}


def blind_pendulum() -> gymnasium.Env:
    env = gymnasium.make("Pendulum-v1")
    env.unwrapped.m = 1.2
    return TransformObservation(env, lambda observation: observation[:2], gymnasium.spaces.Box(-1, 1, (2,)))


def run(folder: Path, history: int, seed: int) -> pd.DataFrame:
    out = folder / f"{history}-{seed}"
    with suppress(SystemExit), redirect_stdout(sys.stderr):
        twbr(["run", str(folder / "sweep.yaml"), f"history={history}", f"seed={seed}", "--out", str(out)])
    columns = ["seed", "prior_return", "final_return", "admit_rate", "floor_violated"]
    return pd.read_parquet(out / "runs.parquet", columns=columns).assign(history=history)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    rows = load_offline(TaskSettings(env="Pendulum-v1", data="expert"), default_cache_dir()).transitions
    blind = replace(rows, observations=rows.observations[:, :2], next_observations=rows.next_observations[:, :2])
    with TemporaryDirectory() as name:
        parquet.write(blind, None, Path(name, "old.parquet"))
        Path(name, "sweep.yaml").write_text(json.dumps(SWEEP))
        runs = pd.concat([run(Path(name), history, seed) for history in (1, 3) for seed in seeds])
    print(runs.set_index(["history", "seed"]).round(2))
    returns = runs.pivot(index="seed", columns="history", values="final_return")
    sys.exit(not (returns[3] > returns[1]).all())


if __name__ == "__main__":
    main()
