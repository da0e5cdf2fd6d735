"""Which environments TWBR can run: vector observations, bounded continuous actions, and episodes that end."""

from collections.abc import Iterator

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import FlattenObservation, TimeLimit, TransformAction

from twbr_rllib.envs.history import WithHistory
from twbr_rllib.errors import InputError
from twbr_rllib.records.history import HistorySystem
from twbr_rllib.records.messages import System


def with_vector_observations(env: gymnasium.Env) -> gymnasium.Env:
    """Joins a dict of vectors into one, in the order of its space's keys."""
    space = env.observation_space
    _require_vectors(space, "the observation")
    return env if isinstance(space, spaces.Box) and len(space.shape) == 1 else FlattenObservation(env)


def with_exact_bounds(env: gymnasium.Env) -> gymnasium.Env:
    """Policies compute in float32, whose rounding can leave the range. Only a space where it can is wrapped."""
    space = _bounded_actions(env.action_space)
    low, high = space.low, space.high
    if space.dtype == np.float32 and np.all(low + (high - low) <= high):
        return env
    return TransformAction(env, lambda action: action.astype(space.dtype).clip(low, high), space)


def observation_parts(env: gymnasium.Env) -> list[tuple[str, int]] | None:
    """For a dict observation, each vector's key and size, in the order in which they are joined."""
    for wrapper in _wrappers(env):
        if isinstance(wrapper, FlattenObservation) and isinstance(wrapper.env.observation_space, spaces.Dict):
            return list(_parts(wrapper.env.observation_space))
    return None


def describe(env: gymnasium.Env) -> System:
    if isinstance(env, WithHistory):
        return HistorySystem.of(describe(env.env), env.history.length)
    actions = _bounded_actions(env.action_space)
    return System(
        observation_size=spaces.flatdim(env.observation_space),
        action_low=tuple(actions.low.tolist()),
        action_high=tuple(actions.high.tolist()),
        max_episode_steps=_episode_limit(env),
    )


def _require_vectors(space: spaces.Space, name: str) -> None:
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            _require_vectors(part, f"{name}'s `{key}`")
    elif not isinstance(space, spaces.Box) or len(space.shape) > 1:
        raise InputError(
            f"{name} is a {type(space).__name__} of shape {space.shape}, but TWBR needs a vector (a Box with one "
            "axis) or a Dict of vectors. Convert it with an ObservationWrapper."
        )


def _bounded_actions(space: spaces.Space) -> spaces.Box:
    if not isinstance(space, spaces.Box) or len(space.shape) != 1 or not np.issubdtype(space.low.dtype, np.floating):
        raise InputError(f"the action space is {space}, but TWBR needs continuous actions: a Box of floats, one axis.")
    if not space.is_bounded() or np.any(space.low == space.high):
        raise InputError(f"the action space is {space}. Give each action finite bounds, with low below high.")
    return space


def _episode_limit(env: gymnasium.Env) -> int:
    limits = [wrapper._max_episode_steps for wrapper in _wrappers(env) if isinstance(wrapper, TimeLimit)]
    if not limits:
        raise InputError(
            "there is no episode limit, so an evaluation might never end. Wrap the environment in "
            "gymnasium.wrappers.TimeLimit or, for a Gymnasium id, set env_config.max_episode_steps."
        )
    return min(limits)


def _wrappers(env: gymnasium.Env) -> Iterator[gymnasium.Wrapper]:
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def _parts(space: spaces.Dict, prefix: str = "") -> Iterator[tuple[str, int]]:
    for key, part in space.items():
        if isinstance(part, spaces.Dict):
            yield from _parts(part, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", spaces.flatdim(part)
