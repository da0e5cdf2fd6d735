"""The toy system x' = x + 0.1 · gain · a, whose true mismatch has a closed form, and its dynamics model."""

from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.assessment import assess
from tests.learning.toy import SYSTEM, toy_rows, toy_settings
from twbr_rllib.learning.pretraining import train_model
from twbr_rllib.records.messages import silent
from twbr_rllib.records.transitions import Transitions

STEP_STD = 0.1 * 4 / 12**0.5  # of 0.1 · a, with a uniform on [-2, 2]
GAINS = (0.5, 0.75, 1.0, 1.25, 1.5)
EPISODES_A_GAIN = 6


def rows_with(gain, count=2000, seed=1, **more):
    return toy_rows(count, seed, gain if callable(gain) else lambda states: gain, **more)


def true_error(rows, gain):
    gains = gain(rows.observations) if callable(gain) else gain
    return np.sqrt(np.mean((0.1 * (gains - 1) * rows.actions / STEP_STD) ** 2, axis=1))


def in_episodes(rows, length):
    return replace(rows, truncations=np.arange(len(rows)) % length == length - 1)


def kicked(rows, seed):
    """Every step is noisy, and each twentieth ends far to one side."""
    noise = np.random.default_rng(seed).normal(0, 0.01, rows.observations.shape) + 0.5 * is_kicked(rows)[:, None]
    return replace(rows, next_observations=rows.next_observations + noise.astype(np.float32))


def is_kicked(rows):
    return np.arange(len(rows)) % 20 == 0


DATASETS = {
    "plain": lambda: toy_rows(2000, seed=0),
    "noisy": lambda: in_episodes(kicked(toy_rows(4000, seed=0), seed=0), 50),
    "mixed": lambda: in_episodes(
        Transitions.concatenate([rows_with(gain, 100 * EPISODES_A_GAIN, 10 + n) for n, gain in enumerate(GAINS)]), 100
    ),
}


@cache
def dataset(name="plain"):
    return DATASETS[name]()


@cache
def model_of(name="plain"):
    return train_model(SYSTEM, toy_settings(mismatch__pretrain_updates=1500).mismatch, 0, dataset(name), silent)


def assessed(online, data="plain", **overrides):
    settings = toy_settings(**{"mismatch__updates": 400} | overrides)
    return assess(dataset(data), online, SYSTEM, settings, model_of(data))
