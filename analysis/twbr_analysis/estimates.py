"""Means and rates over seeds, with two-sided intervals."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from twbr_rllib.bounds.binomial import clopper_pearson
from twbr_rllib.bounds.student import student_interval

CONFIDENCE = 0.95
_TAIL = (1 - CONFIDENCE) / 2


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds. With too few seeds for an interval, its ends are None."""

    values: tuple[float, ...]  # one for each seed
    mean: float
    lower: float | None = None
    upper: float | None = None

    @property
    def sign(self) -> int:
        """1 or -1 where the whole interval is on that side of zero, and otherwise 0."""
        if self.lower is None or self.upper is None:
            return 0
        return int(self.lower > 0) - int(self.upper < 0)


def estimate_mean(by_seed: pd.Series) -> Estimate | None:
    """Student's interval over the seeds that have a value; None if no seed has."""
    values = _measured(by_seed)
    if len(values) < 2:
        return Estimate(values, values[0]) if values else None
    interval = student_interval(np.array(values), _TAIL)
    return Estimate(values, float(np.mean(values)), float(interval.lower), float(interval.upper))


def estimate_share(by_seed: pd.Series) -> Estimate | None:
    """The mean of values that lie between 0 and 1, as its interval then does."""
    share = estimate_mean(by_seed)
    if share is None or share.lower is None or share.upper is None:
        return share
    return Estimate(share.values, share.mean, max(share.lower, 0.0), min(share.upper, 1.0))


def estimate_probability(happened: pd.Series) -> Estimate | None:
    """The chance of an event in a run, with the exact Clopper-Pearson interval."""
    values = _measured(happened)
    if not values:
        return None
    interval = clopper_pearson(int(sum(values)), len(values), _TAIL)
    return Estimate(values, float(np.mean(values)), float(interval.lower), float(interval.upper))


def _measured(column: pd.Series) -> tuple[float, ...]:
    values = column.dropna().to_numpy(float)
    return tuple(values[np.isfinite(values)].tolist())
