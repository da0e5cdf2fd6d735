"""The betting confidence sequence of Waudby-Smith and Ramdas, which is valid at every look.

A gambler bets, before each value, that it will exceed m. If the mean is at most m, the chance that the capital ever
reaches 1/delta is at most delta (Ville's inequality). The bound is the largest m that has been refuted in this way.
"""

import math

import numpy as np

from twbr_rllib.bounds.interval import Bound, Values

_LARGEST_LOSS = 0.8  # the share of the capital that one value of zero may cost
_TOLERANCE = 1e-6


def _stakes(values: Values, delta: float) -> Values:
    """Each stake depends on earlier values alone, and is larger where they varied less."""
    seen = np.arange(1.0, len(values) + 1)
    means = (0.5 + values.cumsum()) / (seen + 1)
    squares = (values - means) ** 2
    variances = (0.25 + squares.cumsum() - squares) / seen
    return np.sqrt(2 * math.log(1 / delta) / (variances * seen * np.log1p(seen)))


def _lower(values: Values, delta: float) -> float:
    from scipy.optimize import brentq  # slow to import, and no other bound needs it

    stakes = _stakes(values, delta)

    def surplus(mean: float) -> float:
        """Falls as `mean` rises, and is positive where `mean` is refuted."""
        log_capital = np.log1p(np.minimum(stakes, _LARGEST_LOSS / mean) * (values - mean)).cumsum()
        return log_capital.max() + math.log(delta)

    if surplus(_TOLERANCE) <= 0:
        return 0.0
    return brentq(surplus, _TOLERANCE, 1.0, xtol=_TOLERANCE) - _TOLERANCE


BETTING = Bound("betting", _lower, guaranteed=True, anytime=True)
