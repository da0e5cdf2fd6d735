"""What the tests of imported policies share."""

import numpy as np

from twbr_rllib.policies.priors import load_prior
from twbr_rllib.settings.task import PriorSettings


class Draws:
    """Stands in for a generator, and hands out the given rows of noise in turn."""

    def __init__(self, rows):
        self._rows = iter(rows)

    def standard_normal(self, size, dtype):
        return np.asarray(next(self._rows), dtype).reshape(size)


def actions(policy, observations, noise=()):
    act = policy.start_episode(Draws(noise))
    return np.array([act(observation) for observation in observations])


def imported(path, system, **options):
    return load_prior(PriorSettings(path=str(path), **options), system)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)
