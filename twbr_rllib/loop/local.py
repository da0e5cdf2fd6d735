"""Episodes played in this process."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import gymnasium

from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.rollout import play_episodes
from twbr_rllib.policies.watchdog import step_timeout
from twbr_rllib.records.episodes import Episode, Purpose


@dataclass(frozen=True)
class LocalEpisodes:
    """The `EpisodeSource` of one environment, which serves every purpose."""

    env: gymnasium.Env
    timeout: float = field(default_factory=step_timeout)

    def play(self, policy: Policy, purpose: Purpose, seeds: Sequence[int], max_steps: int, steps: int) -> list[Episode]:
        return play_episodes(self.env, policy, purpose, seeds, max_steps, steps=steps, timeout=self.timeout)
