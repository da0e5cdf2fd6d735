"""Finding the resets that nothing in a file marks.

Real dynamics jump too, but not in all coordinates at once: a contact changes velocities and leaves positions, and an
angle wraps by itself. So a step is a reset if it breaks the path of nearly every coordinate that could show it, or if
it jumps back to where episodes begin. Those resets then show what else is one.
"""

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.data.blocks import blocks
from twbr_rllib.data.jumps import Jumps, Rows
from twbr_rllib.data.paths import Paths
from twbr_rllib.records.transitions import Transitions

_FEWEST_STEPS = 30
_NEARLY_ALL = 0.75
_NEAR = 0.3  # in spreads
_LEAP = 2.0  # in usual steps
_SEVERAL_COORDINATES = 4
_MANY_COORDINATES = 12  # with so many, no real step lands near the start by chance
_MOST_COORDINATES = 0.6
_LONGEST_GLITCH = 3


def find_resets(rows: Transitions, is_step: NDArray[np.bool_], goes_on: NDArray[np.bool_], limit: int | None) -> Rows:
    """Among the rows that the following one continues (`goes_on`). `is_step` is false with no next observation."""
    paths = Paths(rows, is_step, goes_on)
    if len(paths.sample) < _FEWEST_STEPS or not paths.moving.any():
        return np.empty(0, np.intp)
    found = [paths.breaks(block.start + np.flatnonzero(goes_on[block])) for block in blocks(len(rows))]
    at, broken, wraps = (np.concatenate(part) for part in zip(*found, strict=True))
    keep = ~_glitches(rows, at)
    at, broken, wraps = at[keep], broken[keep], wraps[keep]
    is_broken, returns = broken.any(axis=1), _returns_to_start(paths, at)
    landings = _landings(paths) if paths.moving.sum() >= _SEVERAL_COORDINATES else at[:0]
    votes, voters = broken.sum(axis=1), (paths.telling & ~wraps).sum(axis=1)
    if paths.moving.sum() == 1:  # a disturbance looks the same, so most breaks must agree
        on_time = _on_time(at[is_broken], at, goes_on, None)
        sure = next(
            (one & is_broken for one in (returns, on_time) if _most(one[is_broken], 2 / 3)), np.zeros_like(returns)
        )
    else:
        sure = votes >= np.maximum(_NEARLY_ALL * voters, 2)
        sure |= returns & is_broken
    if paths.telling.sum() >= paths.moving.sum() / 2:
        only_resets_break = np.array([_most(sure[column], _NEARLY_ALL) for column in (broken | wraps).T])
        sure |= broken[:, only_resets_break].any(axis=1) & (votes >= voters / 2)
    return np.union1d(landings, at[sure | (is_broken & _on_time(np.union1d(landings, at[sure]), at, goes_on, limit))])


def _most(flags: NDArray[np.bool_], share: float) -> bool:
    return bool(flags.any() and flags.mean() >= share)


def _returns_to_start(paths: Paths, at: Rows) -> NDArray[np.bool_]:
    """From afar, to where the known episodes begin: each in most coordinates."""
    before, after = (
        np.abs(column[at] - paths.start)[:, paths.moving] / paths.spread[paths.moving]
        for column in (paths.rows.observations, paths.rows.next_observations)
    )
    near, far = (
        np.quantile(after, _MOST_COORDINATES, axis=1, method="higher"),
        np.quantile(before, 0.3, axis=1, method="lower"),
    )
    return (near < _NEAR) & (far > np.maximum(2 * near, _NEAR / 2))


def _landings(paths: Paths) -> Rows:
    """Near the start. A fast gait makes such large steps of its own that its resets break no path."""
    reach = np.where(paths.moving, _NEAR * paths.spread, -1).astype(np.float32)
    following, least = paths.rows.next_observations, _MOST_COORDINATES * paths.moving.sum()
    lands = [(np.abs(following[block] - paths.start) < reach).sum(axis=1) > least for block in blocks(len(following))]
    at = np.flatnonzero(np.concatenate(lands) & paths.goes_on)
    if paths.moving.sum() < _MANY_COORDINATES:
        at = at[Jumps(following, paths.usual_step).between(paths.rows.observations[at], following[at]) > _LEAP]
    stays_away = (np.abs(following[at] - paths.start) > 2 * _NEAR * paths.spread)[:, paths.telling]
    stays_away &= (np.abs(following[at] - paths.rows.observations[at]) < 2 * paths.usual_step)[:, paths.telling]
    return at[_returns_to_start(paths, at) & (stays_away.sum(axis=1) <= paths.telling.sum() / 4)]


def _glitches(rows: Transitions, at: Rows) -> NDArray[np.bool_]:
    """A sensor that drops out for a few rows comes back to where it was."""
    left, away, back = rows.observations[at[:-1]], rows.next_observations[at[:-1]], rows.next_observations[at[1:]]
    comes_back = np.abs(back - left).sum(axis=1) < 0.2 * np.abs(away - left).sum(axis=1)
    pairs = np.flatnonzero(comes_back & (np.diff(at) <= _LONGEST_GLITCH))
    return np.isin(np.arange(len(at)), [pairs, pairs + 1])


def _on_time(resets: Rows, at: Rows, goes_on: NDArray[np.bool_], limit: int | None) -> NDArray[np.bool_]:
    """Which of `at` come after the number of steps that `resets` keep to, or else after `limit`."""
    ends = np.union1d(resets, np.flatnonzero(~goes_on))
    lengths, counts = np.unique(np.diff(ends, prepend=-1)[np.isin(ends, resets)], return_counts=True)
    if len(counts) and counts.max() >= max(2, len(resets) / 3):
        limit = lengths[counts.argmax()]
    if limit is None or limit < 2:
        return np.zeros(len(at), np.bool_)
    return (at - np.append(-1, ends)[np.searchsorted(ends, at)]) % limit == 0
