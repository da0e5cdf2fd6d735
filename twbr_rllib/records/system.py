"""What learning needs to know about a system, with or without a simulator."""

from dataclasses import dataclass


@dataclass(frozen=True)
class System:
    observation_size: int
    action_low: tuple[float, ...]
    action_high: tuple[float, ...]
    max_episode_steps: int

    @property
    def action_size(self) -> int:
        return len(self.action_low)
