"""Episodes played in this process."""

from collections.abc import Sequence
from dataclasses import dataclass

import gymnasium

from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.rollout import play_episode
from twbr_rllib.records.episodes import Episode, Purpose


@dataclass(frozen=True)
class LocalEpisodes:
    """The `EpisodeSource` of one environment, which serves every purpose."""

    env: gymnasium.Env

    def play(self, policy: Policy, purpose: Purpose, seeds: Sequence[int], max_steps: int, steps: int) -> list[Episode]:
        return [play_episode(self.env, policy, seed, max_steps, steps=steps) for seed in seeds]
