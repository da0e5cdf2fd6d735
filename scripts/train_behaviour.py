"""Train the `medium` and `expert` behaviour policies that the data recipes play.

    python scripts/train_behaviour.py HalfCheetah-v5

Our own learner starts from scratch, anchored to a wide Gaussian, which acts as an entropy bonus. The expert is the best
snapshot. The medium policy is the snapshot nearest to 40% of the way from a random policy's return to the expert's.
"""

import copy
import math
from dataclasses import dataclass
from pathlib import Path

import gymnasium
import numpy as np
import torch
import typer

from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.learning.actors import snapshot
from twbr_rllib.learning.gradients import Anchor
from twbr_rllib.learning.replay import ReplayBuffer
from twbr_rllib.learning.update import Updater
from twbr_rllib.nets.networks import ActorCritic, logit_of_std
from twbr_rllib.policies.files import save_policy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.rollout import play_episode
from twbr_rllib.settings.learning import LearnerSettings, NetworkSettings
from twbr_rllib.settings.task import TaskSettings

MEDIUM_SHARE = 0.4
EVALUATION_SEEDS_FROM = 10**9


@dataclass(frozen=True)
class Plan:
    steps: int
    random_steps: int
    snapshot_every: int
    evaluation_episodes: int
    hidden: tuple[int, ...] = (128, 128)
    kl_weight: float = 0.01
    batch_size: int = 256
    update_ratio: float = 1.0
    enough: float = math.inf  # training ends at the first snapshot with this return


PLANS = {
    "Pendulum-v1": Plan(16_000, 1_000, snapshot_every=200, evaluation_episodes=20, hidden=(64, 64)),
    "HalfCheetah-v5": Plan(160_000, 5_000, snapshot_every=5_000, evaluation_episodes=4),
    "Hopper-v5": Plan(900_000, 5_000, 10_000, 10, batch_size=128, update_ratio=0.5, enough=3_000),
    "Walker2d-v5": Plan(900_000, 5_000, 10_000, 10, batch_size=128, update_ratio=0.5, enough=3_600),
}


def wide_networks(env: gymnasium.Env, plan: Plan, seed: int) -> ActorCritic:
    """Fresh networks, whose actor draws N(0, 1) before the tanh in every state."""
    networks = ActorCritic(describe(env), NetworkSettings(hidden=plan.hidden))
    networks.initialise(torch.Generator().manual_seed(seed))
    weight, bias = networks.actor.layers()[-1]
    weight.zero_()
    bias.zero_()[..., networks.system.action_size :] = logit_of_std(1.0)
    return networks


def train(env: gymnasium.Env, plan: Plan, seed: int) -> list[tuple[float, GaussianPolicy]]:
    """Snapshots with their mean returns, the untrained policy first."""
    networks = wide_networks(env, plan, seed)
    settings = LearnerSettings(critic_warmup=0, batch_size=plan.batch_size)
    system, anchor = networks.system, Anchor([copy.deepcopy(networks.actor)])
    replay = ReplayBuffer(
        system, pool_rows=0, online_rows=plan.steps + system.max_episode_steps, device=torch.device("cpu")
    )
    updater = Updater(networks, settings, seed)
    evaluation_seeds = range(EVALUATION_SEEDS_FROM, EVALUATION_SEEDS_FROM + plan.evaluation_episodes)
    snapshots: list[tuple[float, GaussianPolicy]] = []
    while (steps := len(replay.online)) < plan.steps:
        policy = snapshot(networks)
        if steps >= len(snapshots) * plan.snapshot_every:
            mean = float(np.mean([play_episode(env, policy, each).total_reward() for each in evaluation_seeds]))
            snapshots.append((mean, policy))
            print(f"{steps:>8} steps: {mean:8.1f}", flush=True)
            if mean >= plan.enough:
                break
        episode = play_episode(env, policy, seed * plan.steps + steps)
        replay.add_online(networks.scaling.pack(episode.transitions))
        if steps >= plan.random_steps:
            updater.run(round(plan.update_ratio * len(episode)), replay, anchor, kl_weight=plan.kl_weight)
    return snapshots


def main(env_id: str, seed: int = 0, out: Path = Path(__file__).parents[1] / "twbr_rllib/data/behaviour") -> None:
    torch.set_num_threads(1)
    snapshots = train(make_env(TaskSettings(env=env_id)), PLANS[env_id], seed)
    random_return, expert = snapshots[0][0], max(snapshots, key=lambda entry: entry[0])
    aim = random_return + MEDIUM_SHARE * (expert[0] - random_return)
    medium = min(snapshots, key=lambda entry: abs(entry[0] - aim))
    out.mkdir(parents=True, exist_ok=True)
    for name, (mean, policy) in {"medium": medium, "expert": expert}.items():
        save_policy(policy, out / f"{env_id}-{name}.safetensors")
        print(f"{name}: {mean:.1f}")


if __name__ == "__main__":
    typer.run(main)
