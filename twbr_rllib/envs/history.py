"""An environment that shows the last few steps, for a system whose observation hides part of its state."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from twbr_rllib.records.history import Array, ObservationHistory


class WithHistory(gymnasium.Wrapper):
    """It computes in float32, as a dataset's rows are stored, so that both give the same numbers."""

    def __init__(self, env: gymnasium.Env, length: int) -> None:
        super().__init__(env)
        self.history = ObservationHistory(
            length, *map(gymnasium.spaces.flatdim, (env.observation_space, env.action_space))
        )
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (self.history.size,), np.float32)
        self.current: Array = np.zeros(self.history.size, np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.current = self.history.start(np.asarray(observation, np.float32))
        return self.current.copy(), info

    def step(self, action: Array) -> tuple[Array, SupportsFloat, bool, bool, dict[str, Any]]:
        taken = np.array(action, np.float32)  # some environments scale the action in place
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.current = self.history.advance(self.current, taken, np.asarray(observation, np.float32))
        return self.current.copy(), reward, terminated, truncated, info
