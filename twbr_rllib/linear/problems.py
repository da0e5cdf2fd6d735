"""The test beds' MDPs. With no shift, each is the system that the offline data comes from."""

from typing import Literal

import numpy as np

from twbr_rllib.errors import InputError
from twbr_rllib.linear.features import TableFeatures
from twbr_rllib.linear.mdp import FiniteMDP
from twbr_rllib.linear.ridge import Array

DECISION, GOOD, BAD = range(3)
WRONG, RIGHT = range(2)  # in this order, a tie goes to the action that the shift harms
LOCAL_SHARE = 0.2


def counterexample(leak: float = 0.0, *, margin: float = 0.0, lump_sum: float | None = None) -> FiniteMDP:
    """Section 5: one decision, then a good state that pays 1 for ever or a bad one that pays 0.

    The wrong action misses the good state with chance `leak`. In the strict variant the right one misses it with
    chance `margin`, but only where nothing leaks. With `lump_sum`, the good state pays that once and both states end
    the episode: at 1 / (1 - γ), that gives the same values in two steps.
    """
    misses = np.array([leak, 0.0 if leak else margin])
    transitions, rewards = np.zeros((3, 2, 3)), np.zeros((3, 2))
    transitions[DECISION, :, GOOD], transitions[DECISION, :, BAD] = 1 - misses, misses
    transitions[GOOD, :, GOOD] = transitions[BAD, :, BAD] = lump_sum is None
    rewards[GOOD] = 1.0 if lump_sum is None else lump_sum
    return FiniteMDP(transitions, rewards, TableFeatures.one_hot(3, 2))


def leaking_chain(leak: float = 0.0, *, margin: float = 0.05) -> FiniteMDP:
    """The wrong action pays 1, and falls for good with chance `leak` at each step. The right one pays `margin` less."""
    transitions = np.array([[[1 - leak, leak], [1, 0]], [[0, 1], [0, 1]]], dtype=np.float64)
    return FiniteMDP(transitions, np.array([[1, 1 - margin], [0, 0]], dtype=np.float64), TableFeatures.one_hot(2, 2))


def random_linear(
    size: float = 0.0,
    scope: Literal["global", "local"] = "global",
    *,
    states: int = 5,
    actions: int = 3,
    dimension: int | None = None,
    seed: int = 0,
) -> FiniteMDP:
    """Each of `dimension` features has a reward and a next-state distribution, which a pair's features mix.

    With no dimension the features are one-hot. A global shift moves all those distributions, by `size` in the spectral
    norm: the paper's Δ. A local one moves a fifth of them, each by `size` in the Euclidean norm.
    """
    rng = np.random.default_rng(seed)
    if dimension is None:
        features = TableFeatures.one_hot(states, actions)
    else:
        features = TableFeatures(rng.dirichlet(np.full(dimension, 0.3), (states, actions)), np.eye(states))
    count = features.pairs.shape[-1]
    dynamics, rewards = rng.dirichlet(np.ones(states), count), rng.random(count)
    moved = rng.permutation(count)[: max(1, round(LOCAL_SHARE * count))] if scope == "local" else None
    return FiniteMDP(features.pairs @ _shifted(dynamics, size, moved), features.pairs @ rewards, features)


def _shifted(dynamics: Array, size: float, moved: np.ndarray | None) -> Array:
    """Each distribution moves toward its least likely state, which leaves it the most room."""
    change = np.eye(dynamics.shape[1])[dynamics.argmin(axis=1)] - dynamics
    room = np.full(len(dynamics), np.linalg.norm(change, 2) if moved is None else np.inf)
    if moved is not None:
        room[moved] = np.linalg.norm(change[moved], axis=1)
    if size > room.min():
        raise InputError(f"this MDP has room for a shift of {room.min():.3g}. Lower shift.level, or add states.")
    return dynamics + change * (size / room[:, None])
