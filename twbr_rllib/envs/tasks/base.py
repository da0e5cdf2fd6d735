"""What the small tasks share."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

Vector = NDArray[np.float64]

_MOST_UNITS = 1000


def checked_count(name: str, value: Any) -> int:
    if type(value) is not int or not 1 <= value <= _MOST_UNITS:
        raise ValueError(f"{name} must be a whole number from 1 to {_MOST_UNITS}, not {value!r}.")
    return value


def checked_deviation(name: str, value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value < np.inf:
        raise ValueError(f"{name} must be a number of 0 or more, not {value!r}.")
    return float(value)


class SmallTask(gymnasium.Env, ABC):
    """Its state is three vectors of the action's size: two that it shows, and the next step's random disturbance.

    That is drawn a step ahead, so that a row replayed from its state meets the same one.
    """

    def __init__(self, size: int, **physics: float) -> None:
        self.observation_space = Box(-np.inf, np.inf, (2 * size,), np.float32)
        self.action_space = Box(-1.0, 1.0, (size,), np.float32)
        self.size = size
        self.physics = physics  # what shifts and arguments change
        self.state: Vector = np.zeros(3 * size)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[NDArray, dict]:
        super().reset(seed=seed)
        # Starts differ in direction alone, so that episodes are about equally hard and few of them settle a gate.
        direction = self.np_random.standard_normal(self.size)
        return self._enter(self.start(direction / np.linalg.norm(direction))), {}

    def step(self, action: NDArray) -> tuple[NDArray, float, bool, bool, dict]:
        first, second, disturbance = self.state.reshape(3, -1)
        shown, reward = self.advance(first, second, disturbance, np.asarray(action, np.float64).clip(-1, 1))
        return self._enter(shown), reward, False, False, {}

    @abstractmethod
    def start(self, direction: Vector) -> Vector:
        """The first observation, from a random unit vector."""

    @abstractmethod
    def advance(self, first: Vector, second: Vector, disturbance: Vector, action: Vector, /) -> tuple[Vector, float]:
        """The next observation and the reward, from the two halves of this observation."""

    def _enter(self, shown: Vector) -> NDArray[np.float32]:
        self.state = np.concatenate([shown, self.np_random.standard_normal(self.size)])
        return shown.astype(np.float32)
