"""Looking at a growing sample again and again, at no more than one delta for all looks together."""

import math
from collections.abc import Iterable

from twbr_rllib.bounds.interval import Bound, Range

GROWTH = 1.5


def harmonic_share(number: int, typical: int = 1) -> float:
    """The share of delta for test 1, 2, ... when their number is not known. The first `typical` tests get half."""
    return typical / ((number + typical - 1) * (number + typical))


def look_after(size: int, last: int | None) -> int:
    """The sample size of the next look. One that would fall just short of `last` moves there, to save its delta."""
    grown = math.ceil(GROWTH * size)
    return last if last is not None and 1.25 * grown > last else grown


def look_sizes(first: int, last: int) -> list[int]:
    sizes = [first]
    while sizes[-1] < last:
        sizes.append(look_after(sizes[-1], last))
    return sizes


class RunningLower:
    """A lower bound on a mean that ever exceeds it with chance at most delta.

    The sizes of the looks are fixed before any value is seen, so values may arrive in batches of any size. Delta is
    split evenly over the looks up to `last`, or harmonically where there is no last. An anytime bound needs no split.
    """

    def __init__(
        self, bound: Bound, delta: float, value_range: Range | None, first: int, last: int | None = None
    ) -> None:
        self.values: list[float] = []
        self.lower = bound.lower([], delta, value_range)
        self.looks = 0
        self.next_look = first
        self._bound, self._delta, self._range, self._last = bound, delta, value_range, last
        self._planned_looks = None if last is None else len(look_sizes(first, last))

    @property
    def mean(self) -> float:
        return math.fsum(self.values) / len(self.values)

    @property
    def exhausted(self) -> bool:
        return self.looks == self._planned_looks

    def extend(self, values: Iterable[float]) -> None:
        self.values.extend(values)
        while not self.exhausted and self.next_look <= len(self.values):
            self.looks += 1
            if not self._bound.anytime:
                share = 1 / self._planned_looks if self._planned_looks else harmonic_share(self.looks)
                self._tighten(self.values[: self.next_look], self._delta * share)
            self.next_look = look_after(self.next_look, self._last)
        if self._bound.anytime:
            self._tighten(self.values, self._delta)

    def _tighten(self, values: list[float], delta: float) -> None:
        self.lower = max(self.lower, self._bound.lower(values, delta, self._range))
