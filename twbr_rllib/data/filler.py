"""Rows that a writer stores although they belong to no episode."""

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.data.blocks import rows_where
from twbr_rllib.data.jumps import Jumps, differ, sampled
from twbr_rllib.records.transitions import Transitions

_LONGEST_STEP = 3.0  # in usual steps
_STEP_OF_SPREAD = 0.1  # stands for the usual step where no row is known to be one


def empty_rows(*columns: NDArray | None) -> NDArray[np.bool_]:
    """Those with nothing but zeros and blanks."""
    stored = [column.reshape(len(column), -1) for column in columns if column is not None]
    empty = ~(np.abs(stored[0][:, 0]) > 0)
    for column in stored:
        if empty.any():
            empty &= ~rows_where(lambda block: np.abs(block) > 0, column)
    return empty


def unfilled_rows(
    observations: NDArray,
    actions: NDArray,
    rewards: NDArray | None,
    following: NDArray | None,
    *,
    ends: NDArray[np.bool_],
    times: NDArray | None,
) -> NDArray[np.bool_]:
    """The end of a buffer, or an episode's padding. A system that rests at zero gets there, or leaves, step by step."""
    empty = empty_rows(observations, actions, rewards, following)
    first, last = runs(empty)
    if not len(first):
        return empty
    final = len(empty) - 1
    jumps = Jumps.of(observations, ~(empty | np.roll(empty, -1) | ends))
    before, after, zero = (first - 1).clip(min=0), (last + 1).clip(max=final), np.zeros(observations.shape[1])
    arrives, leaves = (first > 0) & ~ends[before], (last < final) & ~ends[last]
    if following is None:
        leaves &= jumps.between(zero, observations[after]) < _LONGEST_STEP
        steps = sampled(np.flatnonzero(~empty[:-1]))
        can_rest = leaves.any() | (observations[steps] == observations[steps + 1]).any() | ~actions[before].any(axis=1)
        arrives &= can_rest & (jumps.between(observations[before], zero) < _LONGEST_STEP)
    else:
        arrives &= ~following[before].any(axis=1)
        leaves &= ~observations[after].any(axis=1)
    is_real = arrives | leaves
    is_blank = np.isnan(observations[first]).any(axis=1) | np.isnan(actions[first]).any(axis=1)
    is_real[is_blank] = (last[is_blank] < final) | ~np.isnan(observations[first[is_blank]]).all(axis=1)
    if times is not None:  # a logger that stamps its rows has written them
        is_real |= (times[last] > times[np.where(first < last, first, before)]) & (arrives | is_blank | ~ends[before])
    empty[empty] = np.repeat(~is_real, last - first + 1)
    return empty


def overrun_rows(
    rows: Transitions, starts: NDArray[np.bool_], closing: NDArray[np.bool_], *, stores_next: bool
) -> NDArray[np.bool_]:
    """Where a terminal flag stays on. An episode of one step also follows a termination, but after a reset."""
    repeats = np.append(False, rows.terminations[:-1]) & rows.terminations & ~starts & ~closing
    if stores_next and repeats.any():
        repeats[1:] &= ~rows_where(differ, rows.next_observations[:-1], rows.observations[1:])
    first, last = runs(repeats)
    final = len(rows) - 1
    is_followed = rows.terminations[:-1] & ~rows.terminations[1:] & ~closing[1:]
    if not len(first) or (starts[1:].any() and starts[1:][is_followed].all()):  # labels say which episode a row is of
        return repeats
    is_usual = ~(rows.terminations | rows.truncations)
    jumps = Jumps.of(rows.observations, is_usual)
    if not is_usual.any():
        spread = np.nanstd(rows.observations[sampled(np.arange(final + 1))], axis=0)
        jumps = Jumps(rows.observations, np.where(spread > 0, _STEP_OF_SPREAD * spread, np.inf))
    halfway = max(_LONGEST_STEP, np.sqrt(jumps.median_after(np.flatnonzero(is_followed))))
    is_reset, lengths = jumps.after(np.flatnonzero(repeats) - 1) > halfway, last - first + 1
    resets = np.add.reduceat(is_reset.astype(np.intp), np.cumsum(lengths) - lengths)
    repeats[repeats] = np.repeat(resets < lengths / 2, lengths)
    return repeats


def runs(flags: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The first and the last row of each run of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges[::2], edges[1::2] - 1
