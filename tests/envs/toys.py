"""Small systems, controllers and policies, as a user would write them."""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit, TransformAction

from twbr_rllib.envs.factory import make_env
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.settings.task import TaskSettings

SPACES = {
    "discrete": spaces.Discrete(3),
    "integers": spaces.Box(0, 3, (1,), np.int64),
    "unbounded": spaces.Box(-np.inf, np.inf, (1,)),
    "plane": spaces.Box(-99, 99, (2,)),
    "camera": spaces.Dict({"camera": spaces.Box(0, 255, (8, 8, 3), np.uint8)}),
    "dict": spaces.Dict({"position": spaces.Box(-99, 99, (1,)), "goal": spaces.Box(-99, 99, (2,))}),
}


class Cart(gymnasium.Env):
    """Moves by its action, and earns its position. It reuses its state array, and spoils the action's."""

    def __init__(self, actions=None, observations=None, wall=np.inf, info=None, reward_scale=1.0, sensor_scale=1.0):
        self.action_space = SPACES.get(actions, spaces.Box(0, 10, (1,)))
        self.observation_space = SPACES.get(observations, spaces.Box(-np.inf, np.inf, (1,)))
        self.wall, self.info, self.reward_scale, self.sensor_scale = wall, info or {}, reward_scale, sensor_scale
        self.position = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position[:] = 0
        return self.observe(), {}

    def step(self, action):
        self.position += action * self.sensor_scale
        action[:] = -1
        return self.observe(), self.reward_scale * self.position[0], self.position[0] >= self.wall, False, self.info

    def observe(self):
        if isinstance(self.observation_space, spaces.Dict):
            return {"position": self.position, "goal": np.array([7, 8], np.float32)}
        return self.position


def cart(**config):
    print("a cart is built")
    return TimeLimit(Cart(**config), 4)


def push(env, amount):
    return TransformAction(env, lambda action: action + amount, env.action_space)


def two(observation):
    return 2.0


def five(observation):
    return [5.0]


def pair(observation):
    return [0.0, 0.0]


def reads_too_far(observation):
    return observation[5]


def lost(observation):
    return np.nan


class Counter:
    def __init__(self):
        self.calls = 0

    def __call__(self, observation):
        self.calls += 1
        return self.calls


def cart_env(**config):
    return make_env(TaskSettings(env="tests.envs.toys:cart", env_config=config))


def shifted(env, kind=None, level=0.0):
    return make_env(TaskSettings(env=env, shift={"kind": kind, "level": level}))


def gaussian_policy(seed=0, observations=3, low=-2, high=2):
    """With its defaults, it fits Pendulum. Its weights are transposed views, as a learner's may be."""
    rng = np.random.default_rng(seed)
    return GaussianPolicy(
        weights=tuple(rng.standard_normal(shape, np.float32).T for shape in [(8, observations), (2, 8)]),
        biases=tuple(rng.standard_normal(size, np.float32) for size in (8, 2)),
        observation_mean=rng.standard_normal(observations, np.float32),
        observation_std=np.full(observations, 2, np.float32),
        action_low=np.array([low], np.float32),
        action_high=np.array([high], np.float32),
        log_std_range=(-3.0, 0.5),
    )
