"""Student's t bound: exact for normal values, approximate otherwise, and blind to outcomes too rare to be seen."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from twbr_rllib.bounds.interval import Bound, Interval, Values


def _lower(values: Values, delta: float) -> float:
    count = len(values)
    if count < 2:
        return -math.inf
    mean = values.sum() / count
    deviations = values - mean
    return float(mean + stdtrit(count - 1, delta) * math.sqrt(deviations @ deviations / (count * (count - 1))))


STUDENT = Bound("student", _lower)


def standard_error(values: ArrayLike) -> float:
    """Of the mean. 0 for fewer than two values."""
    sample = np.asarray(values, dtype=np.float64)
    return float(sample.std(ddof=1)) / math.sqrt(len(sample)) if len(sample) > 1 else 0.0


def student_interval(returns: ArrayLike, delta: float) -> Interval:
    """Each side is wrong with probability `delta`. Both are infinite with fewer than two values."""
    return STUDENT.interval(returns, delta)
