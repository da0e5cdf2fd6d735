"""Train the behaviour policies that the data recipes play.

    python scripts/train_behaviour.py HalfCheetah-v5

Our own learner starts from scratch, anchored to a wide Gaussian, which acts as an entropy bonus. The expert is the best
snapshot. The medium policy is the snapshot nearest to 40% of the way from a random policy's return to the expert's.
`medium-replay` plays snapshots from even steps of the way to the medium policy's return.

Policies that are in the folder already are kept, since stored runs know a recipe's data by its hash.
"""

import copy
import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
import typer

from twbr_rllib.data.recipes import BEHAVIOUR_FOLDER, REPLAY_STAGES
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.envs.odrl import PLAIN_ANT
from twbr_rllib.learning.actors import snapshot
from twbr_rllib.learning.gradients import Anchor
from twbr_rllib.learning.replay import ReplayBuffer
from twbr_rllib.learning.update import Updater
from twbr_rllib.nets.networks import ActorCritic, logit_of_std
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.files import load_policy, save_policy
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
    env_config: dict[str, Any] = field(default_factory=dict)


PLANS = {
    "Pendulum-v1": Plan(16_000, 1_000, snapshot_every=200, evaluation_episodes=20, hidden=(64, 64)),
    "HalfCheetah-v5": Plan(160_000, 5_000, snapshot_every=5_000, evaluation_episodes=4),
    "Hopper-v5": Plan(900_000, 5_000, 10_000, 10, batch_size=128, update_ratio=0.5, enough=3_000),
    "Walker2d-v5": Plan(900_000, 5_000, 10_000, 10, batch_size=128, update_ratio=0.5, enough=3_600),
    "Ant-v5": Plan(
        600_000, 5_000, 10_000, 3, hidden=(64, 64), batch_size=128, update_ratio=3, enough=3_500, env_config=PLAIN_ANT
    ),
}


def wide_networks(env: gymnasium.Env, plan: Plan, seed: int) -> ActorCritic:
    """Fresh networks, whose actor draws N(0, 1) before the tanh in every state."""
    networks = ActorCritic(describe(env), NetworkSettings(hidden=plan.hidden))
    networks.initialise(torch.Generator().manual_seed(seed))
    weight, bias = networks.actor.layers()[-1]
    weight.zero_()
    bias.zero_()[..., networks.system.action_size :] = logit_of_std(1.0)
    return networks


def mean_return(env: gymnasium.Env, policy: Policy, episodes: int) -> float:
    seeds = range(EVALUATION_SEEDS_FROM, EVALUATION_SEEDS_FROM + episodes)
    return float(np.mean([play_episode(env, policy, seed).total_reward() for seed in seeds]))


def train(env: gymnasium.Env, plan: Plan, seed: int) -> list[tuple[float, GaussianPolicy]]:
    """Snapshots with their mean returns, the untrained policy first."""
    networks = wide_networks(env, plan, seed)
    settings = LearnerSettings(critic_warmup=0, batch_size=plan.batch_size)
    system, anchor = networks.system, Anchor([copy.deepcopy(networks.actor)])
    replay = ReplayBuffer(
        system, pool_rows=0, online_rows=plan.steps + system.max_episode_steps, device=torch.device("cpu")
    )
    updater = Updater(networks, settings, seed)
    snapshots: list[tuple[float, GaussianPolicy]] = []
    while (steps := len(replay.online)) < plan.steps:
        policy = snapshot(networks)
        if steps >= len(snapshots) * plan.snapshot_every:
            mean = mean_return(env, policy, plan.evaluation_episodes)
            snapshots.append((mean, policy))
            print(f"{steps:>8} steps: {mean:8.1f}", flush=True)
            if mean >= plan.enough:
                break
        episode = play_episode(env, policy, seed * plan.steps + steps)
        replay.add_online(networks.scaling.pack(episode.transitions))
        if steps >= plan.random_steps:
            updater.run(round(plan.update_ratio * len(episode)), replay, anchor, kl_weight=plan.kl_weight)
    return snapshots


def main(env_id: str, seed: int = 0, out: Path = BEHAVIOUR_FOLDER) -> None:
    torch.set_num_threads(1)
    plan, chosen = PLANS[env_id], {}
    env = make_env(TaskSettings(env=env_id, env_config=plan.env_config))
    if (shipped := out / f"{env_id}-medium.safetensors").exists():
        medium_return = mean_return(env, load_policy(shipped), plan.evaluation_episodes)
        snapshots = train(env, replace(plan, enough=medium_return), seed)
    else:
        snapshots = train(env, plan, seed)
        random_return, expert = snapshots[0][0], max(snapshots, key=lambda entry: entry[0])
        aim = random_return + MEDIUM_SHARE * (expert[0] - random_return)
        medium = min(range(len(snapshots)), key=lambda index: abs(snapshots[index][0] - aim))
        chosen, snapshots = {"medium": snapshots[medium], "expert": expert}, snapshots[: medium + 1]
    if env_id != "Pendulum-v1":
        spaced = np.linspace(0, len(snapshots) - 1, len(REPLAY_STAGES) + 2).round().astype(int)[1:-1]
        chosen |= {stage: snapshots[index] for stage, index in zip(REPLAY_STAGES, spaced, strict=True)}
    out.mkdir(parents=True, exist_ok=True)
    for name, (mean, policy) in chosen.items():
        save_policy(policy, out / f"{env_id}-{name}.safetensors")
        print(f"{name}: {mean:.1f}")


if __name__ == "__main__":
    typer.run(main)
