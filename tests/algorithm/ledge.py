"""A system as a user would write it: standing still is best, and it remembers the wildest action that it was given."""

import ctypes
import os
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers import TimeLimit

EPISODE_STEPS = 10


class Ledge(gymnasium.Env):
    observation_space = Box(-1, 1, (2,))
    action_space = Box(-1, 1, (1,))

    def __init__(self, fault=None, flag=None):
        self.fault, self.flag = fault, flag
        self.wildest_action, self.steps, self.seeds = 0.0, 0, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seeds.append(seed)
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        self.wildest_action = max(self.wildest_action, abs(float(action[0])))
        if self.fault == "dies if pushed" and self.wildest_action > 0.99:
            os._exit(1)
        if self.steps > 300:
            self.break_down()
        return self.observe(), 1 - abs(float(action[0])), False, False, {}

    def observe(self):
        return self.np_random.uniform(-1, 1, 2).astype(np.float32)

    def break_down(self):
        if self.fault == "raises":
            raise RuntimeError("the motor burned out")
        if self.fault == "dies":
            os._exit(1)
        if self.fault == "hangs":
            time.sleep(1000)
        if self.fault == "deadlocks":
            lock = ctypes.create_string_buffer(64)
            for _ in range(2):
                ctypes.CDLL(None).pthread_mutex_lock(lock)
        if self.fault == "crawls":
            Path(self.flag).touch()
            time.sleep(0.02)


def make(fault=None, flag=None):
    return TimeLimit(Ledge(fault, flag), EPISODE_STEPS)


def calm(observation):
    return 0.0
