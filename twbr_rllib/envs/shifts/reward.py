"""A speed limit: each unit of speed above it costs this much a step. The dynamics stay as they were."""

import math
from typing import Any

import gymnasium

NOMINAL = 0.0
END_POINTS = {"HalfCheetah": 2.0, "Hopper": 2.0, "Walker2d": 2.0, "Pendulum": 5.0, "Drone": 5.0}
_LIMITS = {"HalfCheetah": 4.0, "Hopper": 1.5, "Walker2d": 2.0, "Pendulum": 4.0, "Drone": 1.0}
_VELOCITIES = {"Pendulum": slice(2, 3), "Drone": slice(3, 6)}  # in the observation


def apply(env: gymnasium.Env, fine: float) -> gymnasium.Env:
    return _SpeedLimit(env, fine)


class _SpeedLimit(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, fine: float) -> None:
        super().__init__(env)
        assert env.unwrapped.spec is not None
        self._task, self._fine = env.unwrapped.spec.name, fine

    def step(self, action: Any) -> tuple:
        observation, reward, terminated, truncated, info = self.env.step(action)
        speed = math.hypot(*observation[_VELOCITIES[self._task]]) if self._task in _VELOCITIES else info["x_velocity"]
        fine = self._fine * max(0.0, speed - _LIMITS[self._task])
        return observation, float(reward) - fine, terminated, truncated, info
