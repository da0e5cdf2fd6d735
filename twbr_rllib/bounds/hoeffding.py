"""Hoeffding's bound, which uses only the range."""

import math

from twbr_rllib.bounds.interval import Bound, Values


def _lower(values: Values, delta: float) -> float:
    return float(values.mean()) - math.sqrt(math.log(1 / delta) / (2 * len(values)))


HOEFFDING = Bound("hoeffding", _lower, guaranteed=True)
