"""The motors lose a share of their force in one region of the states. Elsewhere, every step is exactly as it was."""

import math
from typing import Any

import gymnasium
from gymnasium.envs.classic_control import PendulumEnv

from twbr_rllib.envs.tasks.drone import Drone

NOMINAL = 0.0
END_POINTS = {"HalfCheetah": 0.75, "Hopper": 0.5, "Walker2d": 0.5, "Pendulum": 2.0, "Drone": 0.6}
# The region is where the first hip's angle is below this, which is about a third of the `mixed` recipe's rows.
_HIP_ANGLES = {"HalfCheetah": -0.25, "Hopper": -0.6, "Walker2d": -0.5}
_HIP = 3  # in qpos, after the torso's three


def apply(env: gymnasium.Env, loss: float) -> gymnasium.Env:
    if isinstance(env.unwrapped, Drone):
        env.unwrapped.physics["downdraught"] = loss
        return env
    return _WeakOnOneSide(env, loss) if isinstance(env.unwrapped, PendulumEnv) else _WeakWhenBent(env, loss)


class _WeakOnOneSide(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, loss: float) -> None:
        super().__init__(env)
        pendulum: Any = env.unwrapped
        self._pendulum = pendulum
        self._masses = pendulum.m, pendulum.m / (1 - loss) if loss != 1 else math.inf  # as in `actuator`

    def step(self, action: Any) -> tuple:
        self._pendulum.m = self._masses[math.sin(self._pendulum.state[0]) > 0.5]
        try:
            return self.env.step(action)
        finally:
            self._pendulum.m = self._masses[0]


class _WeakWhenBent(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, loss: float) -> None:
        super().__init__(env)
        simulator: Any = env.unwrapped
        self._simulator = simulator
        self._angle, self._loss = _HIP_ANGLES[simulator.spec.name], loss
        self._gears = simulator.model.actuator_gear.copy()

    def step(self, action: Any) -> tuple:
        gears = self._simulator.model.actuator_gear
        if self._simulator.data.qpos[_HIP] < self._angle:
            gears *= 1 - self._loss
        try:
            return self.env.step(action)
        finally:
            gears[:] = self._gears
