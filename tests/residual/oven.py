"""An oven in real units that earns more the hotter it is, and a PI controller that holds it at 200 °C."""

import gymnasium
import numpy as np
import pandas as pd

from twbr_rllib.records.messages import System

STEPS, LIMIT = 25, 212.0
SYSTEM = System(2, (0.0,), (100.0,), STEPS)
COLUMNS = {"observations": ["air", "element"], "actions": ["power"], "episode": "bake"}
SMALL = {"mismatch": {"hidden": [16], "pretrain_updates": 50, "updates": 10}, "learner": {"critic_warmup": 100}}


class Oven(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0.0, 1000.0, (2,), np.float32)
    action_space = gymnasium.spaces.Box(0.0, 100.0, (1,), np.float32)

    def __init__(self, heater=0.9):
        self.heater, self.bakes, self.is_closed = heater, [], False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.air = self.np_random.uniform(192, 200)
        self.element = self.air + 45
        self.bakes.append([])
        return self.measure(), {}

    def step(self, action):
        flow = self.element - self.air
        self.element += 0.5 * self.heater * float(action[0]) - 0.5 * flow
        self.air += 0.2 * flow - 0.05 * (self.air - 20)
        observation = self.measure()
        self.bakes[-1].append((float(observation[0]), float(action[0])))
        return observation, reward(None, action, observation), False, False, {}

    def measure(self):
        return self.np_random.normal([self.air, self.element], 0.05).astype(np.float32)

    def close(self):
        self.is_closed = True


def reward(observation, action, next_observation):
    return float(next_observation[0]) - 220


def make(heater=0.9):
    return gymnasium.wrappers.TimeLimit(Oven(heater), STEPS)


class PI:
    def __init__(self):
        self.integral = 45.0

    def __call__(self, observation):
        error = 200 - float(observation[0])
        self.integral += 0.25 * error
        return self.integral + 1.5 * error


_shared = PI()


def shared_pi(observation):
    return _shared(observation)


def play(env, act, seed):
    """Rows of the observation, the action and the reward."""
    observation, _ = env.reset(seed=seed)
    for _ in range(STEPS):
        after, earned, *_ = env.step(action := np.float32(act(observation)).reshape(1))
        yield [*observation, *action, earned]
        observation = after


def log(heater=1.0, bakes=20, controller=PI):
    rows = [[bake, *row] for bake in range(bakes) for row in play(make(heater), controller(), bake)]
    return pd.DataFrame(rows, columns=["bake", "air", "element", "power", "reward"])
