"""A system whose shift has another level in each episode: a randomised simulator, a population, or a drift."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np

from twbr_rllib.envs.simulators import physical_parameters
from twbr_rllib.errors import InputError
from twbr_rllib.settings.task import DriftSettings


class Varying(gymnasium.Wrapper):
    """An episode's level depends only on its seed and the budget spent, so any worker can play any episode.

    A shift cannot in general be undone, so the environment is built anew whenever the level changes.
    """

    def __init__(
        self, build: Callable[[float], gymnasium.Env], levels: Sequence[float], spread: float, drift: DriftSettings
    ) -> None:
        super().__init__(build(levels[0]))
        self._build, self._levels, self._spread, self._drift = build, levels, spread, drift
        self._level, self._steps = levels[0], 0
        self._draws = np.random.default_rng()
        self.twbr_physics = physical_parameters(self.env)  # stands for all episodes' in the fingerprint
        if drift.to is not None:
            self.twbr_drifts = True

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        options = dict(options or {})
        self._steps = options.get("twbr_steps", self._steps)
        if not self.env.has_wrapper_attr("twbr_drifts"):
            options.pop("twbr_steps", None)
        if seed is None:
            seed = int(self._draws.integers(2**31))
        self._draws = np.random.default_rng([seed, *b"shift"])  # apart from the stream that draws the start
        centre = self._drift.level_at(self._steps, float(self._draws.choice(self._levels)))
        self._move_to(min(max(centre + self._draws.uniform(-self._spread, self._spread), 0.0), 1.0))
        observation, info = self.env.reset(seed=seed, options=options or None)
        return observation, {**info, "shift_level": self._level}

    def step(self, action: Any) -> tuple:
        self._steps += 1  # the clock of a caller that does not pass `twbr_steps`
        return self.env.step(action)

    def _move_to(self, level: float) -> None:
        if level == self._level:
            return
        spaces = self.observation_space, self.action_space
        self.env.close()
        self.env, self._level = self._build(level), level
        if (self.observation_space.shape, self.action_space) != (spaces[0].shape, spaces[1]):
            raise InputError("The shift's level changes the observations or the action range, so it cannot vary.")
