"""The workers that play episodes, and RLlib's two groups of them as the run's source of episodes."""

import time
import traceback
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ray.experimental.internal_kv import _internal_kv_get, _internal_kv_put
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env import INPUT_ENV_SINGLE_SPACES, INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from twbr_rllib.algorithm.module import spaces_of
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.nets.threads import use_one_thread
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.rollout import play_episodes
from twbr_rllib.policies.watchdog import before_giving_up, step_timeout
from twbr_rllib.records.episodes import Episode, EpisodeError, Purpose

ROLLOUT_PURPOSES = (Purpose.COLLECT, Purpose.TRIAL)  # the evaluation workers play all others
ATTEMPTS = 3
RESTART_SECONDS = 60.0  # that a pool waits after it has lost its last worker
_SECONDS_BETWEEN_PROBES = 0.5


class TWBREnvRunner(EnvRunner):
    """Each call brings the policy and the seeds. With no weights here, nothing that RLlib syncs can ever be run."""

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        use_one_thread()
        self.make_env()

    def make_env(self) -> None:
        self.env = make_env(self.config.settings())

    def sample(self, **request: Any) -> list[Episode]:
        """Takes the arguments of `play_episodes`."""
        return play_episodes(self.env, **request)

    def get_spaces(self) -> dict[str, Any]:
        spaces = spaces_of(describe(self.env))
        return dict.fromkeys((INPUT_ENV_SPACES, INPUT_ENV_SINGLE_SPACES, DEFAULT_MODULE_ID), spaces)

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {}

    def set_state(self, state: Any) -> None:
        """Drops it. RLlib sends the learner's weights on a restore, and those are the uncertified candidate's."""

    def assert_healthy(self) -> None:
        assert self.env is not None

    def stop(self) -> None:
        self.env.close()


@dataclass(frozen=True)
class Pools:
    collectors: EnvRunnerGroup
    evaluators: EnvRunnerGroup
    timeout: float = field(default_factory=step_timeout)

    def play(self, policy: Policy, purpose: Purpose, seeds: Sequence[int], max_steps: int, steps: int) -> list[Episode]:
        """What a dead worker owed is played again with the same seeds, so no decision rests on fewer episodes."""
        pool = self.collectors if purpose in ROLLOUT_PURPOSES else self.evaluators
        request = {
            "policy": policy,
            "purpose": purpose,
            "max_steps": max_steps,
            "steps": steps,
            "timeout": self.timeout,
        }
        played: dict[int, Episode] = {}
        missing = list(seeds)
        for attempt in range(ATTEMPTS):
            if attempt:
                _regroup(pool)
            played |= {episode.seed: episode for episode in _play_once(pool, missing, request)}
            if not (missing := [seed for seed in seeds if seed not in played]):
                return [played[seed] for seed in seeds]
        raise EpisodeError(
            f"A worker died {ATTEMPTS} times in a row while it owed the {purpose} episodes with the seeds {missing}. "
            "The environment may crash its process there, or the node may lack memory: see the workers' logs, or "
            "repeat the run with `twbr run`."
        )


def _play_once(pool: EnvRunnerGroup, seeds: list[int], request: dict[str, Any]) -> list[Episode]:
    """Each worker gets a fixed quota. One that dies is marked unhealthy, and with none left the trial plays."""
    workers = pool.healthy_worker_ids()[: len(seeds)]
    if not workers:
        return pool.local_env_runner.sample(seeds=seeds, **request)
    hang_key = f"twbr-hang-{uuid.uuid4().hex}"
    quotas = [seeds[first :: len(workers)] for first in range(len(workers))]
    calls = [partial(_sample_or_error, hang_key=hang_key, seeds=quota, **request) for quota in quotas]
    episodes = []
    for reply in pool.foreach_env_runner(calls, local_env_runner=False, remote_worker_ids=workers):
        if isinstance(reply, Exception):
            raise reply
        episodes += reply
    if len(episodes) < len(seeds) and (hang := _internal_kv_get(hang_key)):
        raise EpisodeError(hang.decode())
    return episodes


def _sample_or_error(runner: TWBREnvRunner, *, hang_key: str, **request: Any) -> list[Episode] | Exception:
    """RLlib would restart a worker whose environment raises, and lose the error. One that must end itself to escape
    a hang says so in Ray's key-value store, or it would pass for a worker that was killed."""
    try:
        with before_giving_up(lambda hang: _internal_kv_put(hang_key, str(hang))):
            return runner.sample(**request)
    except Exception as error:
        error.add_note(f"On the worker:\n{traceback.format_exc()}")
        return error


def _regroup(pool: EnvRunnerGroup) -> None:
    """Finds the idle workers that died too, as on a lost node, so that they use up no attempt. With none left it waits
    for a restart: an environment that crashes its process should not take the trial's with it."""
    pool.foreach_env_runner(lambda runner: None, local_env_runner=False)
    deadline = time.monotonic() + RESTART_SECONDS
    while not pool.healthy_worker_ids() and time.monotonic() < deadline:
        time.sleep(_SECONDS_BETWEEN_PROBES)
        pool.probe_unhealthy_env_runners()
