"""The studentised bootstrap. It corrects for skew, but like Student's t it is blind to outcomes it has not seen."""

import math
from functools import lru_cache

import numpy as np
from scipy.special import stdtrit

from twbr_rllib.bounds.interval import Bound, Values

_RESAMPLES = 2000


@lru_cache(maxsize=16)
def _resampling_weights(count: int) -> Values:
    """How often each resample draws each value, over `count`. Seeded, so that a run can be repeated. Shape: [R, N]."""
    return np.random.default_rng(count).multinomial(count, np.full(count, 1 / count), size=_RESAMPLES) / count


def _lower(values: Values, delta: float) -> float:
    if len(values) < 2:
        return -math.inf
    mean, spread = float(values.mean()), float(values.std())
    if spread == 0:
        return mean
    weights, standard = _resampling_weights(len(values)), (values - mean) / spread
    means = weights @ standard
    variances = weights @ standard**2 - means**2
    # A resample of equal values has no spread, and so an infinite statistic.
    unbounded = np.where(means > 0, math.inf, -math.inf)
    statistics = np.divide(means, np.sqrt(np.abs(variances)), out=unbounded, where=variances > 1e-12)
    rank = min(math.ceil((1 - delta) * (_RESAMPLES + 1)), _RESAMPLES) - 1
    # The resamples resolve no smaller delta than this. Beyond it, the tail is taken to grow as Student's t does.
    beyond = max(stdtrit(len(values) - 1, delta) / stdtrit(len(values) - 1, 1 / (_RESAMPLES + 1)), 1.0)
    return mean - spread * max(float(np.partition(statistics, rank)[rank]), 0.0) * float(beyond)


BOOTSTRAP = Bound("bootstrap", _lower)
