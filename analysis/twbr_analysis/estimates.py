"""Means and rates over seeds, with two-sided intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from twbr_rllib.bounds.binomial import clopper_pearson
from twbr_rllib.bounds.student import student_interval

CONFIDENCE = 0.95
TAIL = (1 - CONFIDENCE) / 2


@dataclass(frozen=True)
class Estimate:
    """With too few seeds for an interval, its ends are None."""

    mean: float
    lower: float | None = None
    upper: float | None = None
    values: tuple[float, ...] = ()  # one for each seed, where it is a plain mean over seeds

    @property
    def sign(self) -> int:
        """1 or -1 where the whole interval is on that side of zero, and otherwise 0."""
        if self.lower is None or self.upper is None:
            return 0
        return int(self.lower > 0) - int(self.upper < 0)

    def within(self, lowest: float, highest: float) -> "Estimate":
        """The interval, cut to the values that the quantity can take."""
        if self.lower is None or self.upper is None:
            return self
        return Estimate(self.mean, max(self.lower, lowest), min(self.upper, highest), self.values)


def estimate_mean(by_seed: pd.Series) -> Estimate | None:
    """Student's interval over the seeds that have a value; None if no seed has."""
    values = _measured(by_seed)
    if len(values) < 2:
        return Estimate(values[0], values=values) if values else None
    if min(values) == max(values):  # rounding would give equal seeds a spread
        return Estimate(values[0], values[0], values[0], values)
    interval = student_interval(np.array(values), TAIL)
    return Estimate(float(np.mean(values)), float(interval.lower), float(interval.upper), values)


def estimate_probability(happened: pd.Series) -> Estimate | None:
    """The chance of an event in a run, with the exact Clopper-Pearson interval."""
    values = _measured(happened)
    if not values:
        return None
    interval = clopper_pearson(int(sum(values)), len(values), TAIL)
    return Estimate(interval.mean, float(interval.lower), float(interval.upper), values)


def estimate_average(blocks: Sequence[Sequence[pd.Series]]) -> Estimate:
    """The mean of the conditions' means, given blocks of conditions as values by seed.

    Within a block a seed is one sample across all conditions: with the same seeds throughout, this is Student's
    interval on each seed's average. Blocks are independent, and are combined as Satterthwaite does.
    """
    means = [values.mean() for conditions in blocks for values in conditions]
    mean = float(np.mean(means))
    freedoms = np.array([min(map(len, conditions)) - 1 for conditions in blocks])
    if freedoms.min() < 1:
        return Estimate(mean)
    variances = np.array([_variance_of_sum(conditions) for conditions in blocks]) / len(means) ** 2
    if not variances.any():
        return Estimate(mean, mean, mean)
    freedom = variances.sum() ** 2 / (variances**2 / freedoms).sum()
    reach = float(stdtrit(freedom, 1 - TAIL) * np.sqrt(variances.sum()))
    return Estimate(mean, mean - reach, mean + reach)


def _variance_of_sum(conditions: Sequence[pd.Series]) -> float:
    pulls = pd.concat((values - values.mean()) / np.sqrt(len(values) * (len(values) - 1)) for values in conditions)
    return float((pulls.groupby(level=0).sum() ** 2).sum())


def _measured(column: pd.Series) -> tuple[float, ...]:
    values = column.to_numpy(float, na_value=np.nan)
    return tuple(values[np.isfinite(values)].tolist())
