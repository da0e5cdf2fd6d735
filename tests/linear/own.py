"""What a user would bring: feature maps, a scripted prior, and an environment."""

import gymnasium
import numpy as np


def cart_features(observations, actions):
    state = np.column_stack([np.ones(len(observations)), np.tanh(observations)]) / np.sqrt(5)
    return np.hstack([state * (actions == 0), state * (actions == 1)])


def cart_state(observations):
    return np.tanh(observations) / 2


def pendulum_features(observations, actions):
    state = observations / [2, 2, 16]
    return np.hstack([state, state * actions / 2])


def too_long(observations, actions):
    return np.full((len(observations), 4), 1.0)


def one_row(observation, action):
    return np.array([0.1, 0.2])


def lean(observation):
    return int(observation[2] + observation[3] > 0)


def from_one():
    env = gymnasium.make("FrozenLake-v1")
    env.action_space = gymnasium.spaces.Discrete(4, start=1)
    return env
