"""The exact bound of Clopper and Pearson on a probability."""

import math

from scipy.special import betaincinv

from twbr_rllib.bounds.interval import Bound, Interval, Values


def _lower(successes: int, trials: int, delta: float) -> float:
    return float(betaincinv(successes, trials - successes + 1, delta)) if successes else 0.0


def _lower_of_flags(flags: Values, delta: float) -> float:
    return _lower(round(flags.sum()), len(flags), delta)


BINOMIAL = Bound("binomial", _lower_of_flags, guaranteed=True)  # only for values that are 0 or 1


def clopper_pearson(successes: int, trials: int, delta: float) -> Interval:
    """Each side is wrong with probability at most `delta`."""
    lower, upper = _lower(successes, trials, delta), 1 - _lower(trials - successes, trials, delta)
    return Interval(successes / trials if trials else math.nan, lower, upper, guaranteed=True)
