"""Checking rows against the system, and mending what would otherwise look like a dynamics shift."""

from dataclasses import replace

import numpy as np

from twbr_rllib.data.recording import Recording
from twbr_rllib.errors import InputError
from twbr_rllib.records.system import System
from twbr_rllib.records.transitions import Transitions

Repaired = tuple[Transitions, list[str]]


def repair(recording: Recording, system: System) -> Repaired:
    """The rows as a learner needs them, and a sentence for each change."""
    rows, warnings = recording.transitions, []
    _require_shapes(rows, system)
    timeouts = [] if recording.marks_timeouts else [_restore_timeouts]
    for mend in (_close_last_episode, *timeouts, _drop_unusable_rows, _clip_actions):
        rows, changes = mend(rows, system)
        warnings += changes
    return rows, warnings


def _require_shapes(rows: Transitions, system: System) -> None:
    for name, column, expected in (
        ("an observation", rows.observations, system.observation_size),
        ("a next observation", rows.next_observations, system.observation_size),
        ("an action", rows.actions, system.action_size),
    ):
        if column.shape[1] != expected:
            raise InputError(
                f"{name} has {column.shape[1]} numbers, but the environment's has {expected}. Check that `env` is the "
                "system that this data came from."
            )


def _close_last_episode(rows: Transitions, system: System) -> Repaired:
    """Otherwise it would run on into the first episode of the next file."""
    if rows.terminations[-1] or rows.truncations[-1]:
        return rows, []
    truncations = np.append(rows.truncations[:-1], True)
    return replace(rows, truncations=truncations), ["The last episode has no end flag; it is read as a time-out."]


def _restore_timeouts(rows: Transitions, system: System) -> Repaired:
    """An episode was ended by the clock if it lasted the system's limit, or if every episode lasted as long."""
    starts = rows.episode_starts()
    lengths = np.diff(starts, append=len(rows))
    all_alike = len(lengths) > 1 and lengths.min() == lengths.max()
    timed_out = np.zeros(len(rows), np.bool_)
    timed_out[starts + lengths - 1] = (lengths == system.max_episode_steps) | all_alike
    timed_out &= rows.terminations
    if not timed_out.any():
        return rows, []
    limit = lengths[0] if all_alike else system.max_episode_steps
    mended = replace(rows, terminations=rows.terminations & ~timed_out, truncations=rows.truncations | timed_out)
    return mended, [
        f"{timed_out.sum():,} of {len(lengths):,} episodes are stored as terminal after exactly {limit:,} steps; "
        "they are read as time-outs."
    ]


def _drop_unusable_rows(rows: Transitions, system: System) -> Repaired:
    numbers = (rows.observations, rows.actions, rows.rewards[:, None], rows.next_observations)
    usable = np.all([np.isfinite(column).all(axis=1) for column in numbers], axis=0)
    if usable.all():
        return rows, []
    if not usable.any():
        raise InputError("every row holds a NaN or an infinity. Look for a column that was not recorded.")
    before_a_gap = np.append(~usable[1:], False) & ~rows.terminations
    return replace(rows, truncations=rows.truncations | before_a_gap)[usable], [
        f"{(~usable).sum():,} of {len(rows):,} rows hold a NaN or an infinity, first row {usable.argmin():,}; they "
        "are dropped, and their episodes are split there."
    ]


def _clip_actions(rows: Transitions, system: System) -> Repaired:
    low, high = np.array([system.action_low, system.action_high], np.float32)
    rounding = 1e-6 * (high - low)
    outside = ((rows.actions < low - rounding) | (rows.actions > high + rounding)).any(axis=1)
    if not outside.any():
        return rows, []
    return replace(rows, actions=rows.actions.clip(low, high)), [
        f"{outside.sum():,} of {len(rows):,} rows have an action outside the environment's bounds; it is clipped, "
        "and the reward is kept."
    ]
