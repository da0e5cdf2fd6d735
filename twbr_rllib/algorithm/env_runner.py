"""A worker that plays episodes. It holds an environment and nothing else."""

from typing import Any

from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env import INPUT_ENV_SINGLE_SPACES, INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner

from twbr_rllib.algorithm.module import spaces_of
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.nets.threads import use_one_thread
from twbr_rllib.policies.rollout import play_episodes
from twbr_rllib.records.episodes import Episode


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
