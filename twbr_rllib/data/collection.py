"""Recording a dataset."""

from collections.abc import Sequence

import gymnasium
import numpy as np

from twbr_rllib.data.recording import Origin
from twbr_rllib.envs.factory import physics_hash
from twbr_rllib.envs.simulators import position_count, state_reader, versions
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.rollout import play_episode
from twbr_rllib.records.messages import ShowProgress, silent
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.task import TaskSettings


def collect(
    env: gymnasium.Env, policies: Sequence[Policy], steps: int, seed: int, show: ShowProgress = silent
) -> Transitions:
    """Exactly `steps` rows, an equal share from each policy in turn, with simulator states where there are any."""
    # A stream of its own: no episode of a run, whose gate needs fresh ones, repeats an episode of its data.
    seeds = np.random.default_rng([seed, *b"dataset"])
    episodes, done = [], 0
    for turn, policy in enumerate(policies, start=1):
        until = steps * turn // len(policies)
        while done < until:
            episode = play_episode(env, policy, int(seeds.integers(2**63)), until - done, read_state=state_reader(env))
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
