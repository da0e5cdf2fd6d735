"""A system that carries out orders: a file for each episode's seed, which says what goes wrong in that episode."""

import os
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers import TimeLimit

EPISODE_STEPS, STEP_OF_THE_FAULT = 10, 4


class Vanished(BaseException):
    """Ends a run in the test's own process as SIGKILL would: nothing handles it."""


class Saboteur(gymnasium.Env):
    observation_space = Box(-1, 1, (2,))
    action_space = Box(-1, 1, (1,))

    def __init__(self, orders):
        self.orders, self.order, self.steps = Path(orders), None, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.order, self.steps = self.orders / f"{seed}.order", 0
        self.bonus = 5.0 if (self.orders / "changed").exists() else 0.0
        with (self.orders / "played").open("a") as played:
            print(seed, file=played)
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        reward = 1 - abs(float(action[0])) + self.bonus
        if self.steps == STEP_OF_THE_FAULT and self.order.exists():
            fault = self.order.read_text()
            self.order.unlink()
            reward = self.carry_out(fault) or reward
        return self.observe(), reward, False, False, {}

    def observe(self):
        return self.np_random.uniform(-1, 1, 2).astype(np.float32)

    def carry_out(self, fault):
        if fault.startswith("SIG"):
            os.kill(os.getpid(), getattr(signal, fault))
        elif fault == "vanish":
            raise Vanished("The process vanished.")
        elif fault == "raise":
            raise RuntimeError("the motor burned out")
        elif fault == "nan":
            return float("nan")
        elif fault == "hang":
            time.sleep(3600)
        else:
            self.pause()
        return None

    def pause(self):
        """Until the test removes the file, which names this process."""
        paused = self.order.with_suffix(".paused")
        self.order.with_suffix(".draft").write_text(str(os.getpid()))
        self.order.with_suffix(".draft").rename(paused)
        while paused.exists():
            time.sleep(0.05)


def make(orders):
    return TimeLimit(Saboteur(orders), EPISODE_STEPS)


def calm(observation):
    return 0.0
