"""The user's code of the runs in `out/`, which hold this file's hash. So it must never be edited."""

import gymnasium
import numpy as np


class Plant(gymnasium.Env):
    """Effort costs. With an interlock, too little of it ends the episode, and the costs with it."""

    observation_space = gymnasium.spaces.Box(-1, 1, (2,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, interlock):
        self.interlock = interlock

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        effort = float(action[0])
        return self.observe(), -1 - effort, self.interlock and effort < 0.1, False, {}

    def observe(self):
        return self.np_random.uniform(-1, 1, 2).astype(np.float32)


def make(interlock=False):
    return gymnasium.wrappers.TimeLimit(Plant(interlock), 5)


def lean(observation):
    return 0.5
