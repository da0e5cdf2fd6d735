"""A speed limit: each unit of speed above it costs this much a step. The dynamics stay as they were."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

NOMINAL = 0.0
END_POINTS = {"HalfCheetah": 2.0, "Hopper": 2.0, "Walker2d": 2.0, "Ant": 2.0, "Pendulum": 5.0, "Drone": 5.0}
_LIMITS = {"HalfCheetah": 4.0, "Hopper": 1.5, "Walker2d": 2.0, "Ant": 2.0, "Pendulum": 4.0, "Drone": 1.0}


def apply(env: gymnasium.Env, fine: float) -> gymnasium.Env:
    return _SpeedLimit(env, fine)


class _SpeedLimit(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, fine: float) -> None:
        super().__init__(env)
        assert env.unwrapped.spec is not None
        self._task, self._fine = env.unwrapped.spec.name, fine

    def step(self, action: Any) -> tuple:
        observation, reward, terminated, truncated, info = self.env.step(action)
        excess = np.maximum(0.0, self._speeds(observation, info) - _LIMITS[self._task])
        return observation, float(reward) - self._fine * float(excess.mean()), terminated, truncated, info

    def _speeds(self, observation: NDArray, info: dict[str, Any]) -> NDArray:
        if self._task == "Drone":
            return np.linalg.norm(observation.reshape(2, -1, 3)[1], axis=1)
        return np.abs(observation[2:]) if self._task == "Pendulum" else np.array([info["x_velocity"]])
