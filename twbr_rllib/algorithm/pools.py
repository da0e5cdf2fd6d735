"""RLlib's two groups of EnvRunners as the run's source of episodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ray.rllib.env.env_runner_group import EnvRunnerGroup

from twbr_rllib.algorithm.env_runner import TWBREnvRunner
from twbr_rllib.policies.base import Policy
from twbr_rllib.records.episodes import Episode, Purpose


@dataclass(frozen=True)
class Pools:
    collectors: EnvRunnerGroup
    evaluators: EnvRunnerGroup

    def play(self, policy: Policy, purpose: Purpose, seeds: Sequence[int], max_steps: int, steps: int) -> list[Episode]:
        """What a dead worker owed is played again with the same seeds, so no decision rests on fewer episodes."""
        pool = self.collectors if purpose == Purpose.COLLECT else self.evaluators
        played: dict[int, Episode] = {}
        while missing := [seed for seed in seeds if seed not in played]:
            played |= {episode.seed: episode for episode in _play_once(pool, policy, missing, max_steps, steps)}
        return [played[seed] for seed in seeds]


def _play_once(pool: EnvRunnerGroup, policy: Policy, seeds: list[int], max_steps: int, steps: int) -> list[Episode]:
    """Each worker gets a fixed quota. One that fails is marked unhealthy, and with none left the trial plays."""
    workers = pool.healthy_worker_ids()[: len(seeds)]
    if not workers:
        return pool.local_env_runner.sample(policy=policy, seeds=seeds, max_steps=max_steps, steps=steps)
    quotas = [seeds[first :: len(workers)] for first in range(len(workers))]
    calls = [
        partial(_sample_or_error, policy=policy, seeds=quota, max_steps=max_steps, steps=steps) for quota in quotas
    ]
    episodes = []
    for reply in pool.foreach_env_runner(calls, local_env_runner=False, remote_worker_ids=workers):
        if isinstance(reply, Exception):
            raise reply
        episodes += reply
    return episodes


def _sample_or_error(
    runner: TWBREnvRunner, *, policy: Policy, seeds: list[int], max_steps: int, steps: int
) -> list[Episode] | Exception:
    """RLlib would restart a worker whose environment raises, and lose the error."""
    try:
        return runner.sample(policy=policy, seeds=seeds, max_steps=max_steps, steps=steps)
    except Exception as error:
        return error
