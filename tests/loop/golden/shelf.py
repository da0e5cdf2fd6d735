"""The user's code of the golden runs. Their checkpoints hold this file's hash, so it must never be edited."""

import gymnasium
import numpy as np

from twbr_rllib.bounds.interval import Bound
from twbr_rllib.bounds.student import STUDENT


class Shelf(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (2,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        effort = abs(float(action[0]))
        return self.observe(), 1 - effort, False, False, {"cost": effort}

    def observe(self):
        return self.np_random.uniform(-1, 1, 2).astype(np.float32)


def make():
    return gymnasium.wrappers.TimeLimit(Shelf(), 5)


def lean(observation):
    return 0.3


WARY = Bound("wary", lambda values, delta: STUDENT.formula(values, delta / 2))
