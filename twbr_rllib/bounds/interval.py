"""What a confidence bound is, and how to check one repeatedly on a growing sample. Each check is called a look."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Values = NDArray[np.float64]
Range = tuple[float, float]

GROWTH = 1.5


@dataclass(frozen=True)
class Interval:
    mean: float
    lower: float
    upper: float
    guaranteed: bool = False  # it holds for any distribution within the declared range; otherwise it is approximate


@dataclass(frozen=True)
class Bound:
    """A lower confidence bound on the mean of independent, identically distributed values."""

    name: str
    formula: Callable[[Values, float], float]  # (values, delta) -> a bound that exceeds the mean with chance delta
    guaranteed: bool = False  # then `formula` sees values scaled to [0, 1], and holds whatever their distribution
    anytime: bool = False  # one delta covers every look at a growing sample
    needs_upper_end: bool = True  # otherwise `formula` takes any values from 0 up, and scales with them

    def lower(self, values: ArrayLike, delta: float, value_range: Range | None = None) -> float:
        """Values outside `value_range` widen it, since clipping would flatter them. The guarantee is then void."""
        sample = np.asarray(values, dtype=np.float64)
        if not self.guaranteed:
            return self.formula(sample, delta)
        if value_range is None:
            raise ValueError(f"the {self.name} bound needs the range of its values")
        if len(sample) == 0:
            return float(value_range[0])
        low, high = float(sample.min(initial=value_range[0])), float(sample.max(initial=value_range[1]))
        span = high - low if self.needs_upper_end else 1.0
        return low + span * max(self.formula((sample - low) / span, delta), 0.0)

    def upper(self, values: ArrayLike, delta: float, value_range: Range | None = None) -> float:
        return -self.lower(-np.asarray(values, dtype=np.float64), delta, mirrored(value_range))

    def interval(self, values: ArrayLike, delta: float, value_range: Range | None = None) -> Interval:
        """Each side is wrong with probability `delta`."""
        sample = np.asarray(values, dtype=np.float64)
        lower, upper = self.lower(sample, delta, value_range), self.upper(sample, delta, value_range)
        in_range = value_range is not None and bool(np.all((value_range[0] <= sample) & (sample <= value_range[1])))
        return Interval(float(sample.mean()) if len(sample) else np.nan, lower, upper, self.guaranteed and in_range)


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


def mirrored(value_range: Range | None) -> Range | None:
    """The range of the negated values. A lower bound on those is an upper bound on the values."""
    return None if value_range is None else (-value_range[1], -value_range[0])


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
