"""Repairs of where episodes end, and why."""

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.data.blocks import rows_where
from twbr_rllib.data.jumps import differ
from twbr_rllib.data.recording import Recording
from twbr_rllib.data.reset_repairs import align_flags, drop_reset_steps, forget_false_last_observations, split_at_resets
from twbr_rllib.data.steps import without_next
from twbr_rllib.records.transitions import Transitions


def mend_episodes(recording: Recording, limit: int | None, *, seeks_resets: bool = False) -> Recording:
    """`limit` is the system's longest episode, where it is known. Only with `seeks_resets` can jumps end episodes."""
    if seeks_resets:
        recording = align_flags(drop_reset_steps(recording))
    recording = _split_broken_chains(_close_last_episode(recording))
    if seeks_resets:
        recording = split_at_resets(recording, limit)
    recording = _restore_timeouts(_cut_at_limit(recording, limit), limit)
    return forget_false_last_observations(recording)


def episode_lengths(rows: Transitions) -> NDArray[np.intp]:
    return np.diff(rows.episode_starts(), append=len(rows))


def _close_last_episode(recording: Recording) -> Recording:
    """Otherwise it would run on into the first episode of the next file."""
    rows = recording.transitions
    if rows.terminations[-1] or rows.truncations[-1]:
        return recording
    warning = "The last episode has no end flag; it is read as a time-out."
    return recording.warned(warning, truncations=np.append(rows.truncations[:-1], True))


def _split_broken_chains(recording: Recording) -> Recording:
    rows = recording.transitions
    if not recording.stores_next:
        return recording
    broken = np.append(rows_where(differ, rows.next_observations[:-1], rows.observations[1:]), False)
    broken &= ~(rows.terminations | rows.truncations)
    if not broken.any():
        return recording
    cause = "The rows seem shuffled, so returns mean little" if broken.mean() > 0.5 else "A flag or a row is missing"
    return recording.warned(
        f"The episode chain is broken in {recording.some_rows(broken)}: the next observation is not the following "
        f"row's observation. {cause}; episodes are split there.",
        truncations=rows.truncations | broken,
    )


def _cut_at_limit(recording: Recording, limit: int | None) -> Recording:
    rows = recording.transitions
    if recording.marks_episodes:
        return recording
    if limit is None:
        return recording.warned(
            "It marks neither time-outs nor episodes, so one episode may run into the next. Give --env to end them at "
            "its limit."
        )
    steps = np.arange(1, len(rows) + 1) - np.repeat(rows.episode_starts(), episode_lengths(rows))
    cuts = (steps % limit == 0) & ~(rows.terminations | rows.truncations)
    if not cuts.any():
        return recording
    warning = f"It marks no time-outs, so {cuts.sum():,} episodes are ended at the limit of {limit:,} steps."
    return without_next(recording, cuts).warned(warning, truncations=rows.truncations | cuts)


def _restore_timeouts(recording: Recording, limit: int | None) -> Recording:
    """An episode was ended by the clock if it is flagged so too, lasted the limit, or lasted as long as all others."""
    rows, lengths = recording.transitions, episode_lengths(recording.transitions)
    last_rows = np.cumsum(lengths) - 1
    terminal, flagged = rows.terminations[last_rows], (rows.terminations & rows.truncations)[last_rows]
    longest = lengths == lengths.max()
    if lengths.max() == 1 and not flagged.any():  # no clock ends a task after one step
        return recording
    all_alike = terminal.sum() > 1 and terminal[:-1][longest[:-1]].all() and longest[terminal].all()
    if recording.marks_timeouts:
        doubt = (
            f"Every episode is terminal after exactly {lengths.max():,} steps. They are kept so, but may be time-outs."
        )
        return recording.warned(doubt) if all_alike and terminal[:-1].all() else recording
    timed_out = flagged if flagged.any() else terminal & ((lengths == limit) | all_alike)
    if not timed_out.any():
        return recording
    sign = "and as timed out" if flagged.any() else f"after exactly {lengths[timed_out][0]:,} steps"
    mended = np.zeros(len(rows), np.bool_)
    mended[last_rows[timed_out]] = True
    return recording.warned(
        f"{timed_out.sum():,} of {len(lengths):,} episodes are stored as terminal {sign}; they are read as time-outs.",
        terminations=rows.terminations & ~mended,
        truncations=rows.truncations | mended,
    )
