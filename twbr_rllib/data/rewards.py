"""Rewards from the user's function, for logs that hold none."""

import inspect
from dataclasses import replace

import numpy as np

from twbr_rllib.data.blocks import rows_where
from twbr_rllib.data.recording import Recording
from twbr_rllib.errors import InputError
from twbr_rllib.settings.plugins import import_object


def with_rewards(recording: Recording, name: str | None) -> Recording:
    if name is None:
        if not recording.has_rewards:
            raise InputError(
                "It holds no rewards. Name their column with data.columns.rewards=NAME, or a function of (observation, "
                "action, next_observation) with data.reward=module:function."
            )
        return recording
    rewards = _computed(recording, name)
    if recording.has_rewards:
        return recording.warned(f"Its own rewards are replaced by those of {name}.", rewards=rewards)
    return replace(recording, transitions=replace(recording.transitions, rewards=rewards))


def _computed(recording: Recording, name: str) -> np.ndarray:
    function, rows = import_object(name), recording.transitions
    columns = (rows.observations, rows.actions, rows.next_observations)
    try:
        inspect.signature(function).bind(*columns)
    except TypeError as error:
        raise InputError(f"{name} must take (observation, action, next_observation): {error}.") from error
    unusable = np.any([rows_where(lambda block: ~np.isfinite(block), column) for column in columns], axis=0)
    rewards = np.full(len(rows), np.nan, np.float32)
    for row in np.flatnonzero(~unusable):
        try:
            rewards[row] = float(np.asarray(function(*(column[row].astype(np.float64) for column in columns))).item())
        except Exception as error:
            raise InputError(
                f"{name} gave no reward for row {row:,} ({type(error).__name__}: {error}). It is called with one "
                "step's three vectors, and must return one number."
            ) from error
    return rewards
