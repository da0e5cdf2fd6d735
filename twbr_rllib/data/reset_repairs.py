"""Repairs of resets that a log holds as if they were steps. Each rests on how all of the file's episodes behave."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.data.jumps import Jumps, Rows, differ, sampled, stands_out
from twbr_rllib.data.recording import Recording
from twbr_rllib.data.resets import find_resets
from twbr_rllib.data.sample_times import steps_across_gaps
from twbr_rllib.data.steps import keep_rows, without_next

_RARE = 0.01
_MOST = 0.6  # no reset step follows the last episode of each environment


def drop_reset_steps(recording: Recording) -> Recording:
    """By default, a Gymnasium vector environment spends the step after each end on the reset, with a reward of 0."""
    rows, ends = recording.transitions, _first_ends(recording)
    suspects = (rows.rewards == 0) & ~rows.terminations
    if not (len(ends) and suspects.any()):
        return recording
    jumps = _jumps(recording)
    if recording.stores_next:  # the environments' rows may take turns, so they are matched by value
        resets = np.flatnonzero(suspects & np.isin(rows.observations[:, 0], rows.next_observations[ends, 0]))
        resets = resets[np.isin(_keys(rows.observations[resets]), _keys(rows.next_observations[ends]))]
        resets = np.setdiff1d(resets, ends)
        size, last_step = (_median_step(recording, jumps, at) for at in (resets, ends))
    else:
        resets = ends[suspects[ends + 1]] + 1
        size, last_step = jumps.median_after(resets), jumps.median_after(ends)
    follow_all = len(resets) >= _MOST * len(ends)
    only_they_pay_nothing = follow_all and (rows.rewards == 0).sum() - len(resets) < _RARE * len(rows)
    is_unusual = not stands_out(last_step, size, len(ends)) if recording.stores_next else size > 1.5 * max(last_step, 1)
    is_clear = (follow_all or recording.stores_next) and stands_out(size, last_step, len(resets))
    if not (is_clear or (only_they_pay_nothing and is_unusual)):
        return recording
    if not recording.stores_next:
        recording = _with_next_row(recording, resets - 1)
    found = _mask(resets, len(rows))
    recording = replace(recording, non_steps=recording.non_steps + len(resets)).warned(
        f"{recording.some_rows(found)} are the reset steps of a vector environment, from an episode's last observation "
        "to the next one's first; they are dropped."
    )
    return keep_rows(recording, ~found)


def align_flags(recording: Recording) -> Recording:
    """Some loops store `done` beside the first observation after the reset, and others a row before the end."""
    rows, ends = recording.transitions, _first_ends(recording)
    if not len(ends):
        return recording
    if recording.stores_next and differ(rows.next_observations[ends], rows.observations[ends + 1]).any(1).mean() > 0.5:
        return recording
    jumps = _jumps(recording)
    signs = (_clear_offset(sign, ends) for sign in (jumps.median_after, jumps.narrowing_after))
    shift = next((offset for offset in signs if offset is not None), 0)
    if abs(shift) != 1:
        return recording
    terminations, truncations = (
        _mask(np.flatnonzero(flags) + shift, len(rows)) for flags in (rows.terminations, rows.truncations[:-1])
    )
    truncations[-1] = not terminations[-1]
    if not recording.stores_next:
        recording = _with_next_row(recording, np.flatnonzero((rows.terminations | rows.truncations)[:-1]))
        recording = without_next(recording, terminations | truncations)
    side = "after" if shift < 0 else "before"
    warning = (
        f"{len(ends):,} end flags stand one row {side} the last step ahead of a reset; they are moved to that step."
    )
    return recording.warned(warning, terminations=terminations, truncations=truncations)


def split_at_resets(recording: Recording, limit: int | None) -> Recording:
    rows = recording.transitions
    is_step = ~(recording.lacks_next | steps_across_gaps(recording))
    goes_on = np.append((is_step & ~(rows.terminations | rows.truncations))[:-1], False)
    found = _mask(find_resets(rows, is_step, goes_on, limit), len(rows))
    if not found.any():
        return recording
    return without_next(recording, found).warned(
        f"After {recording.some_rows(found)}, the observation jumps as at a reset, but no flag says so. Episodes are "
        "split there, and the jumps are dropped.",
        truncations=rows.truncations | found,
    )


def forget_false_last_observations(recording: Recording) -> Recording:
    """In place of an episode's last observation, writers store zeros, or the first one after the reset."""
    rows = recording.transitions
    last_rows = np.flatnonzero((rows.terminations | rows.truncations) & ~recording.lacks_next)
    if not recording.stores_next or recording.origin or len(last_rows) == len(rows):
        return recording
    last, following = rows.next_observations[last_rows], rows.observations[(last_rows + 1) % len(rows)]
    suspects = last_rows[(last == following).all(axis=1) | (last == 0).all(axis=1)]
    if not len(suspects):
        return recording
    jumps = _jumps(recording)
    if not stands_out(max(_median_step(recording, jumps, suspects), jumps.narrowing_after(suspects)), 1, len(suspects)):
        return recording
    false = _mask(suspects, len(rows))
    return without_next(recording, false).warned(
        f"{recording.some_rows(false)} end an episode with zeros, or the next episode's start, as next observation."
    )


def _clear_offset(sign: Callable[[Rows], float], ends: Rows) -> int | None:
    """How many rows from the ends a sign of a reset is far stronger than at the others."""
    *_, (second, _), (best, offset) = sorted((sign(ends + offset), offset) for offset in range(-2, 3))
    return offset if stands_out(best, second, len(ends)) else None


def _median_step(recording: Recording, jumps: Jumps, at: Rows) -> float:
    rows, at = recording.transitions, sampled(at)
    return float(np.median(jumps.between(rows.observations[at], rows.next_observations[at]))) if len(at) else 0.0


def _first_ends(recording: Recording) -> Rows:
    """Of two ends in a row, the second may only be a label's. The file's last row is left out."""
    ends = (recording.transitions.terminations | recording.transitions.truncations)[:-1]
    return np.flatnonzero(ends & ~np.append(False, ends)[:-1])


def _jumps(recording: Recording) -> Jumps:
    rows = recording.transitions
    return Jumps.of(rows.observations, ~(rows.terminations | rows.truncations), rows.next_observations)


def _with_next_row(recording: Recording, at: Rows) -> Recording:
    rows = recording.transitions
    rows.next_observations[at] = np.where(
        recording.lacks_next[at, None], rows.observations[at + 1], rows.next_observations[at]
    )
    return replace(recording, lacks_next=recording.lacks_next & ~_mask(at, len(rows)))


def _keys(vectors: NDArray) -> NDArray:
    return np.ascontiguousarray(vectors).view(f"S{vectors.itemsize * vectors.shape[1]}").ravel()


def _mask(at: Rows, count: int) -> NDArray[np.bool_]:
    mask = np.zeros(count, np.bool_)
    mask[at[(at >= 0) & (at < count)]] = True
    return mask
