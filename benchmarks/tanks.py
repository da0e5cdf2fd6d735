"""Two tanks in series, with two PI loops.

A pump fills the upper tank, a valve passes its water to the lower one, and that drains freely. The lower level must go
to its setpoint, while the upper tank neither overflows nor runs dry.
"""

import math
from typing import Any

import gymnasium
import numpy as np
import pandas as pd
from numpy.typing import NDArray

STEPS, SECONDS = 120, 10
LIMITS = {"observations": {"upper": [0.2, 1.6]}, "action_change": 20}
COLUMNS = {"observations": ["upper", "lower", "setpoint"], "actions": ["pump", "valve"], "episode": "fill"}


class Tanks(gymnasium.Env):
    """Levels are in metres, and both actions in percent. The defaults are a worn pump and a scaled valve."""

    observation_space = gymnasium.spaces.Box(-1.0, 3.0, (3,), np.float32)
    action_space = gymnasium.spaces.Box(0.0, 100.0, (2,), np.float32)

    def __init__(self, pump: float = 0.8, valve: float = 0.75) -> None:
        self.gains = 0.012 * np.array([pump, valve]) / 100  # m³/s for each percent

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[NDArray, dict]:
        super().reset(seed=seed)
        self.upper, self.lower, self.setpoint = self.np_random.uniform([0.9, 0.35, 1.0], [1.1, 0.45, 1.2])
        return self._measure(), {}

    def step(self, action: NDArray) -> tuple[NDArray, float, bool, bool, dict]:
        pumped, opening = self.gains * np.clip(action, 0, 100)
        for _ in range(SECONDS):
            passed = opening * math.sqrt(self.upper)
            self.upper = max(self.upper + pumped - passed, 0.0)
            self.lower += (passed - 0.005 * math.sqrt(self.lower)) / 1.5
        return self._measure(), -100 * abs(self.lower - self.setpoint) - 0.02 * float(action[0]), False, False, {}

    def _measure(self) -> NDArray[np.float32]:
        return self.np_random.normal([self.upper, self.lower, self.setpoint], [0.003, 0.003, 0]).astype(np.float32)


def make(**gains: float) -> gymnasium.Env:
    return gymnasium.wrappers.TimeLimit(Tanks(**gains), STEPS)


class Loops:
    """The pump holds the upper level at 1 m, and the valve brings the lower one to its setpoint."""

    def __init__(self) -> None:
        self.gains, self.integrals = np.array([120.0, 55.0]), np.array([45.0, 35.0])

    def __call__(self, observation: NDArray) -> NDArray:
        errors = np.array([1.0 - observation[0], observation[2] - observation[1]])
        commands = self.integrals + self.gains * errors
        self.integrals += self.gains * errors * SECONDS / 500 * ((commands > 0) & (commands < 100))
        return commands.clip(0, 100)


def old_log(fills: int = 40) -> pd.DataFrame:
    """Of the loops, on the plant as it was built."""
    plant, rows = make(pump=1, valve=1), []
    for fill in range(fills):
        (observation, _), loops = plant.reset(seed=fill), Loops()
        for _ in range(STEPS):
            after, reward, *_ = plant.step(action := loops(observation))
            rows.append([fill, *observation, *action, reward])
            observation = after
    return pd.DataFrame(rows, columns=["fill", *COLUMNS["observations"], *COLUMNS["actions"], "reward"]).round(3)
