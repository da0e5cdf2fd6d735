"""The empirical Bernstein bound of Maurer and Pontil, which is tighter than Hoeffding's when the spread is small."""

import math

from twbr_rllib.bounds.interval import Bound, Values


def _lower(values: Values, delta: float) -> float:
    count, evidence = len(values), math.log(2 / delta)
    if count < 2:
        return 0.0
    spread = math.sqrt(2 * values.var(ddof=1) * evidence / count)
    return float(values.mean()) - spread - 7 * evidence / (3 * (count - 1))


BERNSTEIN = Bound("bernstein", _lower, guaranteed=True)
