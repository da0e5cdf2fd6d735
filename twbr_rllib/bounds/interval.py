"""What a confidence bound is, and what it gives."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Values = NDArray[np.float64]
Range = tuple[float, float]


def mirrored(value_range: Range | None) -> Range | None:
    """The range of the negated values. A lower bound on those is an upper bound on the values."""
    return None if value_range is None else (-value_range[1], -value_range[0])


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
