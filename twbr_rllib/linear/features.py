"""Feature maps. A finite state or action travels as a vector that holds its index."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.errors import InputError
from twbr_rllib.linear.ridge import Array
from twbr_rllib.settings.paths import content_key, file_hash
from twbr_rllib.settings.plugins import import_module, import_object

MAX_FEATURES = 1024
_ROUNDING = 1e-5


@dataclass(frozen=True, eq=False)
class TableFeatures:
    """For finite states and actions."""

    pairs: Array  # [S, K, d]
    states: Array  # [S, m]

    @classmethod
    def one_hot(cls, states: int, actions: int) -> Self:
        _require_few(states * actions, f"One-hot coding of {states:,} states and {actions:,} actions")
        return cls(np.eye(states * actions).reshape(states, actions, -1), np.eye(states))

    @cached_property
    def actions(self) -> Array:
        return indices_as_actions(self.pairs.shape[1])

    @cached_property
    def hash(self) -> str:
        return content_key(self.pairs.shape, hashlib.sha256(self.pairs.tobytes()).hexdigest())

    def of_pairs(self, observations: NDArray, actions: NDArray) -> Array:
        return self.pairs[self._indices(observations), nearest(self.actions, actions)]

    def of_choices(self, observations: NDArray) -> Array:
        return self.pairs[self._indices(observations)]

    def of_states(self, observations: NDArray) -> Array:
        return self.states[self._indices(observations)]

    def _indices(self, observations: NDArray) -> NDArray[np.intp]:
        indices = observations[:, 0].astype(np.intp)
        if (wrong := indices % len(self.states) != observations[:, 0]).any():
            raise InputError(
                f"An observation is {observations[wrong][0, 0]:g}, but the states are the whole numbers from 0 to "
                f"{len(self.states) - 1}. Check that the data is from this environment."
            )
        return indices


@dataclass(frozen=True, eq=False)
class NamedFeatures:
    """The user's own functions. It carries their names and not their code, which each process imports for itself."""

    name: str
    state_name: str | None
    actions: Array  # [K, A]
    discrete: bool  # then an action stands for the nearest index

    @cached_property
    def hash(self) -> str:
        source = getattr(import_module(self.name.partition(":")[0]), "__file__", None)
        return content_key(self.name, source and file_hash(Path(source)), self.actions.tolist())

    def of_pairs(self, observations: NDArray, actions: NDArray) -> Array:
        return _call(
            self.name, observations, self.actions[nearest(self.actions, actions)] if self.discrete else actions
        )

    def of_choices(self, observations: NDArray) -> Array:
        size, choices = len(observations), len(self.actions)
        features = _call(self.name, observations.repeat(choices, axis=0), np.tile(self.actions, (size, 1)))
        return features.reshape(size, choices, -1)

    def of_states(self, observations: NDArray) -> Array:
        if self.state_name is not None:
            return _call(self.state_name, observations)
        return self.of_choices(observations).reshape(len(observations), -1) / np.sqrt(len(self.actions))


Features = TableFeatures | NamedFeatures


def indices_as_actions(count: int) -> Array:
    return np.arange(count, dtype=np.float64)[:, None]


def nearest(choices: Array, actions: NDArray) -> NDArray[np.intp]:
    """Shapes: [K, A], [N, A] -> [N]."""
    return np.square(actions[:, None] - choices).sum(axis=-1).argmin(axis=-1)


def _call(name: str, *columns: NDArray) -> Array:
    function, size = import_object(name), len(columns[0])
    try:
        features = np.asarray(function(*(column.astype(np.float64) for column in columns)), dtype=np.float64)
    except (TypeError, ValueError, IndexError) as error:
        shapes = " and ".join(str(column.shape) for column in columns)
        raise InputError(f"{name} fails on arrays of shape {shapes}: {error}. It must take a batch of rows.") from error
    if features.ndim != 2 or len(features) != size or not features.size:
        raise InputError(f"{name} gave shape {features.shape} for {size} rows. It must give one vector for each row.")
    _require_few(features.shape[1], name)
    if not (norm := np.linalg.norm(features, axis=1).max()) <= 1 + _ROUNDING:
        raise InputError(f"{name} gave a vector of norm {norm:.6g}. Scale it, so that no vector's norm exceeds 1.")
    return features


def _require_few(count: int, source: str) -> None:
    if count > MAX_FEATURES:
        raise InputError(
            f"{source} gives {count:,} features. Name a map of at most {MAX_FEATURES:,} in linear.features."
        )
