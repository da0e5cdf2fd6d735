"""Train the behaviour policies that the data recipes play.

    python scripts/train_behaviour.py Ant-v5 --budget 150000
    python scripts/train_behaviour.py Hopper-v5 --every 2000

TWBR without its gate starts from a random policy's rows. From those, Ant only learns to stand, so it starts from a
rhythm's. The expert is the best snapshot, and the medium policy the one nearest to 40% of the way from a random
policy's return to the expert's. `medium-replay` plays snapshots from even steps of the way to the medium one's return.

A medium policy that is in the folder is kept, with its expert, since stored runs know a recipe's data by its hash.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import gymnasium
import numpy as np
import typer
from numpy.typing import NDArray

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
from twbr_rllib.policies.base import Act, Policy
from twbr_rllib.policies.files import load_policy, save_policy
from twbr_rllib.policies.modes import exploring
from twbr_rllib.policies.rollout import play_episode
from twbr_rllib.policies.uniform import UniformPolicy
from twbr_rllib.settings.resolve import resolve_run
from twbr_rllib.settings.task import TaskSettings

MEDIUM_SHARE = 0.4
FIRST_ROWS, FIRST_EPISODES = 20_000, 100
ANT_AT_REST = 0.87 * np.array([0, 1, 0, -1, 0, -1, 0, 1])
EVALUATION_SEEDS = range(10**9, 10**9 + 5)


@dataclass(frozen=True)
class Rhythm:
    """Each of Ant's joints is drawn toward a sine wave, which bends with the heading."""

    numbers: NDArray  # radians a step, stiffness and damping; then for each joint, four weights of its wave
    noise: float = 0.0
    hash = "rhythm"

    def start_episode(self, rng: np.random.Generator) -> Act:
        (pace, stiffness, damping), waves = self.numbers[:3], self.numbers[3:].reshape(4, -1)
        angles = count(0, pace)

        def act(state: NDArray) -> NDArray:
            goals = ANT_AT_REST + [np.sin(angle := next(angles)), np.cos(angle), 1, state[4]] @ waves
            torques = np.roll(stiffness * (goals - state[5:13]) - damping / 10 * state[19:27], 2)
            return rng.normal(torques, self.noise).clip(-1, 1).astype(np.float32)

        return act


def walking_rhythm(env: gymnasium.Env, seed: int) -> Rhythm:
    """By the cross-entropy method, on short episodes."""
    rng, mean, spread = np.random.default_rng(seed), np.array([0.9, 0.5, 0.2, *[0.0] * 32]), np.full(35, 0.25)
    for generation in range(40):
        tried = rng.normal(mean, spread, (48, len(mean)))
        returns = [play_episode(env, Rhythm(each), generation, 100).total_reward() for each in tried]
        best = tried[np.argsort(returns)[-12:]]
        mean, spread = best.mean(axis=0), np.sqrt(0.7 * spread**2 + 0.3 * np.square(best - mean).mean(axis=0))
    return Rhythm(mean, noise=0.1)


def mean_return(env: gymnasium.Env, policy: Policy) -> float:
    return fmean(play_episode(env, policy, seed).total_reward() for seed in EVALUATION_SEEDS)


def snapshots_of(task: TaskSettings, budget: int, every: int, seed: int) -> Iterator[tuple[float, Policy]]:
    """With their mean returns, a random policy first."""
    with TemporaryDirectory() as scratch, make_env(task) as env:
        random, rows = UniformPolicy(describe(env)), Path(scratch, "random.parquet")
        yield mean_return(env, random), random
        is_ant = task.env == "Ant-v5"
        first = walking_rhythm(env, seed) if is_ant else random
        parquet.write(collect(env, [first] * FIRST_EPISODES, FIRST_ROWS, seed), None, rows)
        values = {"env": task.env, "env_config": task.env_config, "data": str(rows), "budget": budget, "seed": seed}
        values |= {"method": "twbr_no_monitor", "audit.episodes": 0, "collect.steps": 1000}
        values |= {"pretrain.action_noise": 0.2} if is_ant else {}  # more of it makes Ant jump, which ends an episode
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
