"""A milk pasteuriser in plant units, the PID that runs it, and its historian's log.

Steam heats a loop of water, which heats the milk through a plate exchanger. The filler changes the flow of milk without
warning. Milk under 72 °C is not pasteurised, and water over 90 °C burns it onto the plates.
"""

import math
from typing import Any

import gymnasium
import numpy as np
import pandas as pd
from gymnasium.spaces import Box
from numpy.typing import NDArray

SETPOINT, STEP_SECONDS, STEPS = 75.0, 5.0, 120
_INLET, _STEAM = 55.0, 130.0  # °C
_USUAL_FLOW, _SWINGS = 100.0, (13.0, 17.0)  # L/min; the filler takes that much more, and then that much less
_SPELLS = (22, 32)  # the steps from one change of flow to the next
_PLATES, _VALVE = 160.0, 0.74  # the heat that each passes per kelvin, in L/min of milk; the valve's is for each percent
_WATER_CAPACITY, _MILK_SECONDS = 7000.0, 20.0
_SENSOR_NOISE = (0.03, 0.03, 0.1)
_STEAM_PRICE = 0.002


class Pasteuriser(gymnasium.Env):
    """It shows the milk's and the water's temperature (°C) and the flow (L/min). The action is the steam valve (%)."""

    observation_space = Box(0.0, 200.0, (3,), np.float32)
    action_space = Box(0.0, 100.0, (1,), np.float32)

    def __init__(self, fouling: float = 0.25) -> None:
        """`fouling` is the share of their heat transfer that the plates have lost. The log was made with none."""
        if not 0 <= fouling < 1:
            raise ValueError(f"fouling must be at least 0 and below 1, not {fouling!r}.")
        self.fouling = fouling

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[NDArray, dict]:
        super().reset(seed=seed)
        self._flow, self._milk = _USUAL_FLOW, SETPOINT + self.np_random.uniform(-0.5, 0.5)
        self._steps_to_change, self._direction = self.np_random.integers(3, 12), self.np_random.choice([-1, 1])
        self._water = _INLET + (self._milk - _INLET) / self._effectiveness
        return self._measure(), {}

    def step(self, action: NDArray) -> tuple[NDArray, float, bool, bool, dict]:
        before, valve = np.array([self._milk, self._water, self._flow]), float(np.clip(action[0], 0, 100))
        for _ in range(int(STEP_SECONDS)):
            rise = self._effectiveness * (self._water - _INLET)
            self._water += (_VALVE * valve * (_STEAM - self._water) - self._flow * rise) / _WATER_CAPACITY
            self._milk += (_INLET + rise - self._milk) / _MILK_SECONDS
        self._steps_to_change -= 1
        if not self._steps_to_change:
            self._steps_to_change, self._direction = self.np_random.integers(*_SPELLS), -self._direction
            self._flow = _USUAL_FLOW + self._direction * self.np_random.uniform(*_SWINGS)
        after = self._measure()
        return after, reward(before, np.array([valve]), after), False, False, {}

    @property
    def twbr_physics(self) -> str:
        return f"fouling {self.fouling:.12g}"

    @property
    def _effectiveness(self) -> float:
        return 1 - math.exp(-(1 - self.fouling) * _PLATES / self._flow)

    def _measure(self) -> NDArray[np.float32]:
        return self.np_random.normal([self._milk, self._water, self._flow], _SENSOR_NOISE).astype(np.float32)


def reward(observation: NDArray, action: NDArray, next_observation: NDArray) -> float:
    """The milk's distance from its setpoint, and the steam."""
    return -abs(float(next_observation[0]) - SETPOINT) - _STEAM_PRICE * float(action[0])


class PID:
    """Tuned on clean plates. It sees only the milk's temperature, so it answers a change of flow late."""

    def __init__(self, gain: float = 7.0, integral_seconds: float = 70.0, derivative_seconds: float = 10.0) -> None:
        self.gain, self.integral_seconds, self.derivative_seconds = gain, integral_seconds, derivative_seconds
        self._integral = 55.0
        self._last_error: float | None = None

    def __call__(self, observation: NDArray) -> float:
        error = SETPOINT - float(observation[0])
        slope = 0.0 if self._last_error is None else (error - self._last_error) / STEP_SECONDS
        self._last_error = error
        command = self._integral + self.gain * (error + self.derivative_seconds * slope)
        if 0 < command < 100:
            self._integral += self.gain * error * STEP_SECONDS / self.integral_seconds
        return min(max(command, 0.0), 100.0)


def historian_log(batches: int = 40, fouling: float = 0.0, seed: int = 0) -> pd.DataFrame:
    """The PID's batches, one an hour, as a historian exports them: rounded, and with no reward."""
    plant, rows = Pasteuriser(fouling), []
    for batch in range(batches):
        (observation, _), pid = plant.reset(seed=seed * batches + batch), PID()
        for step in range(STEPS):
            valve = pid(observation)
            time = pd.Timestamp("2025-03-03 06:00") + pd.Timedelta(hours=batch, seconds=step * STEP_SECONDS)
            rows.append([time, f"B{1001 + batch}", *(round(float(value), 2) for value in (*observation, valve))])
            observation = plant.step(np.array([valve]))[0]
    return pd.DataFrame(rows, columns=["time", "batch", "T_milk [°C]", "T_water [°C]", "flow [L/min]", "steam [%]"])


if __name__ == "__main__":
    historian_log().to_csv("history.csv", index=False, mode="x")
