"""How far the observation moves from row to row, in usual steps. Between two episodes it tends to move much further."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.data.blocks import blocks

Rows = NDArray[np.intp]

_SAMPLED_ROWS = 10_000
_USUAL = 0.7  # a quantile that resets do not reach, even where episodes are short
_FINE = 0.3  # of a coordinate's spread: a sensor's tick is below it, and a change of set point above
_FEWEST_TO_COMPARE = 3
_CLEAR, _CLEAR_ALONE = 2.5, 6.0  # times as far: for the median of many rows, and for a single one


def sampled(rows: Rows) -> Rows:
    """At random, since every k-th row might always be the same step of an episode."""
    return rows if len(rows) <= _SAMPLED_ROWS else np.sort(np.random.default_rng(0).choice(rows, _SAMPLED_ROWS))


def usual_steps(observations: NDArray, steps: NDArray) -> NDArray[np.float64]:
    """Infinite for a coordinate that only ever jumps, such as a set point. Shapes: [N, O], [N, O] -> [O]."""
    usual = np.full(observations.shape[1], np.inf)
    for index, (values, moves) in enumerate(zip(observations.T, np.abs(steps).T, strict=True)):
        if not (moves > 0).any():
            continue
        moves = moves[np.isfinite(moves)]
        if (size := np.quantile(moves, _USUAL)) > 0:
            usual[index] = size
        elif moves.any() and (tick := np.median(moves[moves > 0])) < _FINE * np.nanstd(values):
            usual[index] = tick
    return usual


@dataclass(frozen=True, eq=False)
class Jumps:
    observations: NDArray[np.float32]
    usual: NDArray[np.float64]

    @classmethod
    def of(cls, observations: NDArray, is_usual: NDArray[np.bool_], following: NDArray | None = None) -> Self:
        """`is_usual` marks the rows whose step is trusted. Without `following`, a step leads to the next row."""
        following = observations[1:] if following is None else following
        rows = sampled(np.flatnonzero(is_usual[: len(following)]))
        return cls(observations, usual_steps(observations[rows], following[rows] - observations[rows]))

    def between(self, before: NDArray, after: NDArray) -> NDArray[np.float64]:
        """The root mean square over the coordinates, where a blank counts as no move. Shapes: [N, O], [N, O] -> [N]."""
        moves = np.nan_to_num((after - before) / self.usual, posinf=0, neginf=0)
        return np.sqrt(np.square(moves).sum(axis=1) / max(np.isfinite(self.usual).sum(), 1))

    def after(self, rows: Rows) -> NDArray[np.float64]:
        """From each of these rows to the following one."""
        parts = (rows[block] for block in blocks(max(len(rows), 1)))
        return np.concatenate([self.between(self.observations[at], self.observations[at + 1]) for at in parts])

    def median_after(self, rows: Rows) -> float:
        """Of those that have a following row, and 0 if none has."""
        rows = sampled(rows[(rows >= 0) & (rows < len(self.observations) - 1)])
        return float(np.median(self.after(rows))) if len(rows) else 0.0

    def narrowing_after(self, rows: Rows) -> float:
        """How much closer together the following rows lie than these do. Most resets lead to nearly one state."""
        rows = sampled(rows[(rows >= 0) & (rows < len(self.observations) - 1)])
        if len(rows) < _FEWEST_TO_COMPARE:
            return 0.0
        before, after = (
            np.median(self.between(self.observations[at[:-1]], self.observations[at[1:]])) for at in (rows, rows + 1)
        )
        return float(before / max(after, 1e-9))


def differ(one: NDArray, other: NDArray) -> NDArray[np.bool_]:
    """By more than rounding. A NaN differs from nothing, since another repair reports it."""
    return np.abs(one - other) > 1e-5 + 1e-4 * np.abs(other)


def stands_out(size: float, others: float, count: int) -> bool:
    """Whether `size`, a median of `count` jumps, is clearly beyond both `others` and a usual step."""
    return size > max(_CLEAR, _CLEAR_ALONE / np.sqrt(max(count, 1))) * max(others, 1.0)
