"""Which environments TWBR can run: vector observations, bounded continuous actions, and episodes that end."""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import FlattenObservation, TimeLimit

from twbr_rllib.errors import InputError
from twbr_rllib.records.system import System


def with_vector_observations(env: gymnasium.Env) -> gymnasium.Env:
    """Joins a dict of vectors into one, in the order of its space's keys."""
    space = env.observation_space
    _require_vectors(space, "the observation")
    return env if isinstance(space, spaces.Box) and len(space.shape) == 1 else FlattenObservation(env)


def describe(env: gymnasium.Env) -> System:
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
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    if not limits:
        raise InputError(
            "there is no episode limit, so an evaluation might never end. Wrap the environment in "
            "gymnasium.wrappers.TimeLimit or, for a Gymnasium id, set env_config.max_episode_steps."
        )
    return min(limits)
