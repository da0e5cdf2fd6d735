"""A lower bound by betting (Waudby-Smith and Ramdas). It holds at every look, and needs only the values' lowest end.

A gambler stakes a fixed share of the capital on each value x ≥ 0, and gets back x / m for each unit staked. If the mean
is at most m, the chance that the capital ever reaches 1/delta is at most delta (Ville's inequality). The bound is the
largest m that has been refuted in this way.
"""

import math

import numpy as np

from twbr_rllib.bounds.interval import Bound, Values

# The capital is divided among these. High stakes win on steady values, and low ones survive a total loss.
_STAKES = np.array([0.1, 0.3, 0.6, 0.9, 0.99])
_LOG_WEIGHTS = np.log([0.06, 0.08, 0.1, 0.16, 0.6])
_TOLERANCE = 1e-9
_MOST_VALUES = 10_000


def _log_growth(values: Values, mean: float) -> Values:
    """Of each stake's capital, on each value. Shapes: [N] -> [N, K]."""
    return np.log1p(_STAKES * (values[:, None] / mean - 1))


def _lower(values: Values, delta: float) -> float:
    from scipy.optimize import brentq  # slow to import, and no other bound needs it

    def surplus(mean: float) -> float:
        """Falls as `mean` rises, and is positive where `mean` is refuted."""
        capitals = np.logaddexp.reduce(_LOG_WEIGHTS + _log_growth(values, mean).cumsum(axis=0), axis=1)
        return capitals.max() + math.log(delta)

    highest = float(values.max())
    tolerance = _TOLERANCE * highest
    if tolerance == 0 or surplus(tolerance) <= 0:
        return 0.0
    return brentq(surplus, tolerance, highest, xtol=tolerance) - tolerance


def values_needed(so_far: Values, typical: Values, mean: float, delta: float) -> float:
    """How many more values like `typical` will refute `mean`, about half the time. Infinite if no number will."""
    if mean <= 0:
        return 0.0
    capital = _LOG_WEIGHTS + _log_growth(so_far, mean).sum(axis=0) + math.log(delta)
    growth = _log_growth(typical, mean).mean(axis=0)
    by_one_stake = (-capital[growth > 0] / growth[growth > 0]).min(initial=math.inf)
    if by_one_stake > _MOST_VALUES:
        return math.inf
    counts = np.arange(max(0, math.ceil(by_one_stake)) + 2)
    return float(np.argmax(np.logaddexp.reduce(capital + counts[:, None] * growth, axis=1) >= 0))


BETTING = Bound("betting", _lower, guaranteed=True, anytime=True, needs_upper_end=False)
