"""Mending rows that would otherwise look like a dynamics shift. Each change adds a warning."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.data.blocks import rows_where
from twbr_rllib.data.recording import Recording, some_rows
from twbr_rllib.data.steps import keep_rows
from twbr_rllib.errors import InputError
from twbr_rllib.records.messages import System

_JITTER = 0.1  # of the sample time
_GAP = 0.5


def mend_rows(recording: Recording, system: System | None) -> Recording:
    """Takes whole episodes, and gives the rows as a learner needs them."""
    recording, unusable = _unusable_rows(recording)
    recording, across_gaps = _uneven_steps(recording)
    recording, unfinished = _unfinished_steps(recording)
    recording = _drop(recording, unusable | across_gaps | unfinished)
    return recording if system is None else _clip_actions(recording, system)


def sample_time(recording: Recording) -> float | None:
    """The median time between two rows of an episode."""
    intervals = _intervals(recording)
    intervals = intervals[np.isfinite(intervals)]
    return float(np.median(intervals)) if len(intervals) else None


def scale_actions(recording: Recording, system: System | None) -> Recording:
    if recording.is_ours:
        return recording.warned(
            "twbr wrote it, so `data.normalised_actions` is not applied again. If its actions were never scaled, "
            "convert the original with that key."
        )
    if system is None:
        raise InputError("`data.normalised_actions` needs the system's action range. Give --env.")
    low, high = np.array([system.action_low, system.action_high], np.float32)
    rows = recording.transitions
    return replace(recording, transitions=replace(rows, actions=(high + low) / 2 + rows.actions * (high - low) / 2))


def _intervals(recording: Recording) -> NDArray[np.float64]:
    """From each row to the next, and NaN at the end of an episode."""
    if recording.times is None:
        return np.empty(0)
    rows = recording.transitions
    return np.where(rows.terminations | rows.truncations, np.nan, np.diff(recording.times, append=np.nan))


def _unusable_rows(recording: Recording) -> tuple[Recording, NDArray[np.bool_]]:
    rows = recording.transitions
    columns = (rows.observations, rows.actions, rows.rewards[:, None], rows.next_observations)
    unusable = np.any([rows_where(lambda block: ~np.isfinite(block), column) for column in columns], axis=0)
    if unusable.all():
        raise InputError("Every row holds a NaN, an infinity or a blank. Look for a column that was not recorded.")
    if unusable.any():
        recording = recording.warned(
            f"{some_rows(unusable)} hold a NaN, an infinity or a blank; they are dropped, and their episodes are split."
        )
    return recording, unusable


def _uneven_steps(recording: Recording) -> tuple[Recording, NDArray[np.bool_]]:
    usual, dropped = sample_time(recording), np.zeros(len(recording.transitions), np.bool_)
    if usual is None:
        return recording, dropped
    if usual <= 0:
        return recording.warned("Its times do not rise from row to row, so sample times cannot be checked."), dropped
    intervals = _intervals(recording)
    error = np.abs(intervals / usual - 1)
    if not (uneven := error > _JITTER).any():
        return recording, dropped
    if not recording.stores_next:
        dropped = error > _GAP
    action = f"{dropped.sum():,} that are off by over {_GAP:.0%} are dropped" if dropped.any() else "They are kept"
    return recording.warned(
        f"Sample times are uneven: {some_rows(uneven)} are over {_JITTER:.0%} from the usual {usual:.4g}, which "
        f"ranges from {np.nanmin(intervals):.4g} to {np.nanmax(intervals):.4g}. {action}."
    ), dropped


def _unfinished_steps(recording: Recording) -> tuple[Recording, NDArray[np.bool_]]:
    """No value follows a termination, so such a row can do without its next observation."""
    terminal = recording.lacks_next & recording.transitions.terminations
    dropped = recording.lacks_next & ~terminal
    if dropped.any():
        recording = recording.warned(
            f"The last row of {_episodes(dropped)} has no next observation; it counts only in the return."
        )
    if terminal.any():
        recording = recording.warned(
            f"The terminal row of {_episodes(terminal)} has no next observation; its own observation stands in."
        )
    return recording, dropped


def _episodes(found: NDArray[np.bool_]) -> str:
    return "1 episode" if found.sum() == 1 else f"{found.sum():,} episodes"


def _drop(recording: Recording, dropped: NDArray[np.bool_]) -> Recording:
    if dropped.all():
        raise InputError(f"No usable step is left. {' '.join(recording.warnings)}")
    rows = recording.transitions
    before_a_gap = np.append(dropped[1:], False) & ~rows.terminations
    return keep_rows(
        replace(recording, transitions=replace(rows, truncations=rows.truncations | before_a_gap)), ~dropped
    )


def _clip_actions(recording: Recording, system: System) -> Recording:
    actions = recording.transitions.actions
    low, high = np.array([system.action_low, system.action_high], np.float32)
    rounding = 1e-6 * (high - low)
    outside = rows_where(lambda block: (block < low - rounding) | (block > high + rounding), actions)
    if not outside.any():
        return recording
    return recording.warned(
        f"{outside.sum():,} of {len(actions):,} rows ({100 * outside.mean():.4g}%) have an action outside the "
        "environment's bounds; it is clipped, and the reward is kept.",
        actions=actions.clip(low, high, out=actions),
    )
