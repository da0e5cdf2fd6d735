"""Tests for a change that use only ranks, so they hold for any distribution and at every look.

Without a change, every order of n values has probability 1/n!. If the hazard of the values from some point on is
multiplied by θ, an order has the probability of Cox's partial likelihood. The ratio of the two, averaged over θ and
over the point, is a martingale with mean 1. So it ever reaches 1/α with chance at most α.
"""

import math
from collections.abc import Sequence
from itertools import dropwhile, takewhile
from operator import not_

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.bounds.interval import harmonic_share

_HAZARD_RATIOS = np.array([4.0, 20.0, 400.0])
_TYPICAL_CHANGE_POINT = 20  # half of the average's weight lies on earlier points
_RECENT_POINTS = 100  # leaving out older points saves time, and can only lower the evidence


def log_change_evidence(order: NDArray[np.intp]) -> float:
    """The log of the martingale, for a fall or a rise. `order` sorts the values, with ties broken at random."""
    if len(order) < 2:
        return -math.inf
    return float(np.logaddexp(_log_evidence_of_a_fall(order), _log_evidence_of_a_fall(order[::-1])) - math.log(2))


def _log_evidence_of_a_fall(order: NDArray[np.intp]) -> float:
    count = len(order)
    points = np.arange(max(1, count - _RECENT_POINTS), count)  # [P]; the first changed value
    # Among the 1, 2, ... largest values, the share that came after each point. Shape: [P, N].
    changed = (order[::-1] >= points[:, None]).cumsum(axis=1) / np.arange(1, count + 1)
    ratios = _HAZARD_RATIOS[:, None]
    log_likelihoods = (count - points) * np.log(ratios) - np.log1p((ratios[..., None] - 1) * changed).sum(axis=-1)
    weights = [harmonic_share(point, _TYPICAL_CHANGE_POINT) / len(_HAZARD_RATIOS) for point in points.tolist()]
    return float(np.logaddexp.reduce(log_likelihoods + np.log(weights), axis=None))


def chance_of_the_first_streak(failed: Sequence[bool], opening: int) -> float:
    """A p-value for the failures in a row from the first one on, where the `opening` episodes had none.

    Those episodes may have set what counts as a failure. Each failure after the first still ranks below them all, and
    without a change that has a chance of 1 in C(opening + streak - 1, opening).
    """
    streak = sum(takewhile(bool, dropwhile(not_, failed)))
    return 1.0 if any(failed[:opening]) or not streak else 1 / math.comb(opening + streak - 1, opening)
