"""Recording a dataset."""

from collections.abc import Sequence

import gymnasium
import numpy as np

from twbr_rllib.data.recording import Origin
from twbr_rllib.envs.factory import physics_hash
from twbr_rllib.envs.simulators import position_count, state_reader, versions
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.rollout import play_episode
from twbr_rllib.records.episodes import dataset_seed
from twbr_rllib.records.messages import ShowProgress, silent
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.task import TaskSettings


def collect(
    env: gymnasium.Env,
    policies: Sequence[Policy],
    steps: int,
    seed: int,
    show: ShowProgress = silent,
    *,
    is_users_own: bool = False,
) -> Transitions:
    """Exactly `steps` rows, an equal share from each policy in turn, with simulator states where there are any."""
    # A shipped simulator takes 63 bits. Its seeds must stay, since stored runs know a recipe's data by its hash.
    wide_seeds = np.random.default_rng([seed, *b"dataset"])
    episodes: list[Transitions] = []
    done = 0
    for turn, policy in enumerate(policies, start=1):
        until = steps * turn // len(policies)
        while done < until:
            start = dataset_seed(seed, len(episodes)) if is_users_own else int(wide_seeds.integers(2**63))
            episode = play_episode(env, policy, start, until - done, read_state=state_reader(env))
            episodes.append(episode.transitions)
            done += len(episode)
            show("Recording data", done, steps)
    return Transitions.concatenate(episodes)


def origin_of(task: TaskSettings, env: gymnasium.Env, policy: Policy, seed: int) -> Origin:
    return Origin(
        **task.model_dump(mode="json", include={"env", "env_config", "shift"}),
        physics_hash=physics_hash(env),
        policy_hash=policy.hash,
        seed=seed,
        versions=versions(),
        position_count=position_count(env) if state_reader(env) else None,
    )
