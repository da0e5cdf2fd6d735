"""Train the behaviour policies that the data recipes play.

    python scripts/train_behaviour.py Ant-v5

TWBR without its gate starts from a random policy's rows. The expert is the best snapshot, and the medium policy the one
nearest to 40% of the way from a random policy's return to the expert's. `medium-replay` plays snapshots from even steps
of the way to the medium policy's return.

A medium policy that is in the folder is kept, with its expert, since stored runs know a recipe's data by its hash.
"""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import gymnasium
import numpy as np
import typer

from twbr_rllib.data.collection import collect
from twbr_rllib.data.formats import parquet
from twbr_rllib.data.recipes import BEHAVIOUR_FOLDER, REPLAY_STAGES
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.envs.odrl import PLAIN_ANT
from twbr_rllib.loop.assembly import build_learner
from twbr_rllib.loop.derivation import with_derived
from twbr_rllib.loop.run import Run
from twbr_rllib.loop.sampler import LocalEpisodes
from twbr_rllib.nets.threads import use_one_thread
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.files import load_policy, save_policy
from twbr_rllib.policies.modes import exploring
from twbr_rllib.policies.rollout import play_episode
from twbr_rllib.policies.uniform import UniformPolicy
from twbr_rllib.settings.resolve import resolve_run
from twbr_rllib.settings.task import TaskSettings

MEDIUM_SHARE, RANDOM_ROWS = 0.4, 10_000
EVALUATION_SEEDS = range(10**9, 10**9 + 5)


def mean_return(env: gymnasium.Env, policy: Policy) -> float:
    return fmean(play_episode(env, policy, seed).total_reward() for seed in EVALUATION_SEEDS)


def snapshots_of(task: TaskSettings, budget: int, every: int, seed: int) -> Iterator[tuple[float, Policy]]:
    """With their mean returns, a random policy first."""
    with TemporaryDirectory() as scratch, make_env(task) as env:
        random, rows = UniformPolicy(describe(env)), Path(scratch, "random.parquet")
        yield mean_return(env, random), random
        parquet.write(collect(env, [random], RANDOM_ROWS, seed), None, rows)
        values = {"data": str(rows), "method": "twbr_no_monitor", "budget": budget, "seed": seed, "audit.episodes": 0}
        values |= {"env": task.env, "env_config": task.env_config, "collect.steps": 1000}
        settings = with_derived(resolve_run(values), Path(scratch))
        run = Run(settings, describe(env).max_episode_steps, build_learner(settings, Path(scratch)), LocalEpisodes(env))
        for due in range(every, budget + 1, every):
            while run.steps < due:
                run.step()
            policy = exploring(run.deployed)
            print(f"{run.steps:>8} steps: {(mean := mean_return(env, policy)):8.1f}", flush=True)
            yield mean, policy


def main(env_id: str, budget: int = 100_000, every: int = 5000, seed: int = 0, out: Path = BEHAVIOUR_FOLDER) -> None:
    use_one_thread()
    task, snapshots, chosen = TaskSettings(env=env_id, env_config=PLAIN_ANT if env_id == "Ant-v5" else {}), [], {}
    shipped = out / f"{env_id}-medium.safetensors"
    enough = mean_return(make_env(task), load_policy(shipped)) if shipped.exists() else np.inf
    for snapshot in snapshots_of(task, budget, every, seed):
        snapshots.append(snapshot)
        if snapshot[0] >= enough:
            break
    if not shipped.exists():
        random_return, expert = snapshots[0][0], max(snapshots, key=lambda entry: entry[0])
        aim = random_return + MEDIUM_SHARE * (expert[0] - random_return)
        medium = min(range(1, len(snapshots)), key=lambda index: abs(snapshots[index][0] - aim))
        chosen, snapshots = {"medium": snapshots[medium], "expert": expert}, snapshots[: medium + 1]
    spaced = np.linspace(0, len(snapshots) - 1, len(REPLAY_STAGES) + 2).round().astype(int)[1:-1]
    chosen |= {stage: snapshots[max(index, 1)] for stage, index in zip(REPLAY_STAGES, spaced, strict=True)}
    out.mkdir(parents=True, exist_ok=True)
    for name, (mean, policy) in chosen.items():
        save_policy(policy, out / f"{env_id}-{name}.safetensors")
        print(f"{name}: {mean:.1f}")


if __name__ == "__main__":
    typer.run(main)
