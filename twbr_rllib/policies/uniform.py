"""The policy that knows nothing."""

from dataclasses import dataclass

import numpy as np

from twbr_rllib.policies.base import Act
from twbr_rllib.records.messages import System
from twbr_rllib.settings.paths import content_key


@dataclass(frozen=True)
class UniformPolicy:
    system: System

    @property
    def hash(self) -> str:
        return content_key("uniform", self.system.action_low, self.system.action_high)

    def start_episode(self, rng: np.random.Generator) -> Act:
        low, high = np.array([self.system.action_low, self.system.action_high], np.float32)
        return lambda _: low + (high - low) * rng.random(len(low), np.float32)
