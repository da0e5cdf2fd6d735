"""A plant that keeps its own journal. A step earns 1 under its controller, and `gain` under any other policy."""

import json
import os
import signal
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers import TimeLimit

EPISODE_STEPS = 10


class Vanished(BaseException):
    """As a kill would, it ends the command with no chance to write anything."""


class Plant(gymnasium.Env):
    """`orders.json` beside the journal may change `gain`, or name an `event` and the episode that it comes `at`."""

    observation_space = Box(-1, 1, (2,))
    action_space = Box(-1, 1, (1,))

    def __init__(self, journal, gain):
        self.journal, self.gain = Path(journal), gain

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        orders = self.journal.with_name("orders.json")
        self.orders = {"gain": self.gain, "at": None} | (json.loads(orders.read_text()) if orders.exists() else {})
        self.seed, self.steps, self.number = seed, 0, len(episodes(self.journal))
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        is_controllers = float(action[0]) == 0
        trips = not is_controllers and self.orders["gain"] == "trips" and self.steps == 3
        with self.journal.open("a") as file:
            print(json.dumps([self.steps, self.seed, is_controllers, trips]), file=file)
        if (self.number, self.steps) == (self.orders["at"], 5):
            if self.orders["event"] == "kill":
                raise Vanished("the process vanished")
            os.kill(os.getpid(), signal.Signals[self.orders["event"]])
        reward = 1.0 if is_controllers or self.orders["gain"] == "trips" else self.orders["gain"]
        return self.observe(), reward, trips, False, {}

    def observe(self):
        return self.np_random.uniform(-1, 1, 2).astype(np.float32)


def make(journal, gain):
    return TimeLimit(Plant(journal, gain), EPISODE_STEPS)


def controller(observation):
    return 0.0


def episodes(journal):
    """Each that was begun, as its last step left it."""
    found = []
    for line in journal.read_text().splitlines() if journal.exists() else []:
        steps, seed, is_controllers, trips = json.loads(line)
        found[len(found) - (steps > 1) :] = [{"steps": steps, "seed": seed, "new": not is_controllers, "trip": trips}]
    return found
