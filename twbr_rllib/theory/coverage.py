"""How often the certificate covers the true mismatch, which Theorem 7.2 assumes that it does."""

import numpy as np

from twbr_rllib.linear.certificate import certify, fit_model
from twbr_rllib.linear.problems import random_linear
from twbr_rllib.linear.ridge import Array, RidgeModel
from twbr_rllib.settings.linear import LinearSettings
from twbr_rllib.theory.finding import DELTA
from twbr_rllib.theory.samples import draw

SHIFT, STATES, ACTIONS, DIMENSION = 0.3, 3, 4, 6
CERTIFIED = LinearSettings(enabled=True, radius="certified", delta=DELTA)


def needed_scales(runs: int, steps: int, offline_rows: int) -> Array:
    """For each run, the least share of the certified radius that covers every pair at every step.

    A run has its own MDP and offline data, and follows one trajectory of uniformly random actions on the target.
    """
    rng, every = np.random.default_rng(0), np.arange(runs)
    nominals, targets = (
        [random_linear(size, states=STATES, actions=ACTIONS, dimension=DIMENSION, seed=seed) for seed in range(runs)]
        for size in (0.0, SHIFT)
    )
    offline = _stacked([fit_model(draw(mdp, offline_rows, 1, rng), CERTIFIED) for mdp in nominals])
    online = _stacked([fit_model(draw(mdp, 0, 1, rng), CERTIFIED) for mdp in targets])
    truth = np.array([one.mismatch(other).ravel() for one, other in zip(nominals, targets, strict=True)])
    pairs = np.array([mdp.features.pairs for mdp in targets])
    thresholds = np.array([mdp.transitions.cumsum(axis=-1)[..., :-1] for mdp in targets])
    state, needed = np.zeros(runs, dtype=int), np.zeros(runs)
    for _ in range(steps):
        [certificate] = certify(online, offline, pairs.reshape(runs, -1, DIMENSION), CERTIFIED)
        needed = np.maximum(needed, ((truth - certificate.gap) / certificate.slack).max(axis=1))
        pair = every, state, rng.integers(ACTIONS, size=runs)
        state = (rng.random((runs, 1)) >= thresholds[pair]).sum(axis=1)
        online.update(pairs[pair], np.eye(STATES)[state])
    return needed


def _stacked(models: list[RidgeModel]) -> RidgeModel:
    arrays = ([getattr(model, name) for model in models] for name in ("inverse", "parameters", "information"))
    return RidgeModel(CERTIFIED.model_ridge, *map(np.concatenate, arrays))
