"""A tank that neutralises acid waste, and its PI loop: a plant that nothing in the learner was chosen on.

The waste's flow swings through the shift, and the pH answers the caustic ever more steeply toward 7. The outflow may
not be discharged outside a band of pH.
"""

import math
from typing import Any

import gymnasium
import numpy as np
import pandas as pd
from numpy.typing import NDArray

STEPS, SECONDS, SETPOINT = 120, 10, 7.0
LIMITS = {"observations": {"pH": [5.5, 8.5]}}
COLUMNS = {"observations": ["pH", "waste", "dosed"], "actions": ["caustic"], "episode": "shift"}


class Neutraliser(gymnasium.Env):
    """It shows the pH, the waste's flow (m³/h) and the caustic's (L/h). The action is the dosing pump's speed (%)."""

    observation_space = gymnasium.spaces.Box(-10.0, 500.0, (3,), np.float32)
    action_space = gymnasium.spaces.Box(0.0, 100.0, (1,), np.float32)

    def __init__(self, strength: float = 0.75) -> None:
        """The caustic's, as a share of what the loop was tuned for."""
        self.strength = strength

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[NDArray, dict]:
        super().reset(seed=seed)
        self.time, self.period, self.phase, self.excess = self.np_random.uniform([0, 500, 0, -0.1], [0, 700, 6.28, 0.1])
        self.dosed = 90.0
        return self._measure(), {}

    def step(self, action: NDArray) -> tuple[NDArray, float, bool, bool, dict]:
        speed = float(np.clip(action[0], 0, 100))
        for _ in range(SECONDS):
            self.time += 1
            self.dosed += (2 * speed - self.dosed) / 15
            self.excess += (0.25 * self.strength * self.dosed - self._waste * (1 + self.excess)) / 3600
        return self._measure(), -abs(self._ph - SETPOINT) - 0.0005 * speed, False, False, {}

    @property
    def _waste(self) -> float:
        return 20 + 5 * math.sin(2 * math.pi * self.time / self.period + self.phase)

    @property
    def _ph(self) -> float:
        return 7 + math.asinh(self.excess / 0.06) / 2

    def _measure(self) -> NDArray[np.float32]:
        return self.np_random.normal([self._ph, self._waste, self.dosed], [0.01, 0.05, 0.3]).astype(np.float32)


def make(**parameters: float) -> gymnasium.Env:
    return gymnasium.wrappers.TimeLimit(Neutraliser(**parameters), STEPS)


class PI:
    def __init__(self) -> None:
        self.integral = 45.0

    def __call__(self, observation: NDArray) -> float:
        error = SETPOINT - float(observation[0])
        command = self.integral + 15 * error
        if 0 < command < 100:
            self.integral += 15 * error * SECONDS / 180
        return min(max(command, 0.0), 100.0)


def old_log(shifts: int = 40) -> pd.DataFrame:
    """Of the loop, with caustic at its full strength."""
    plant, rows = make(strength=1), []
    for shift in range(shifts):
        (observation, _), loop = plant.reset(seed=shift), PI()
        for _ in range(STEPS):
            after, reward, *_ = plant.step(np.array([action := loop(observation)]))
            rows.append([shift, *observation, action, reward])
            observation = after
    return pd.DataFrame(rows, columns=["shift", *COLUMNS["observations"], *COLUMNS["actions"], "reward"]).round(3)
