"""Noticing that the target has changed under the deployed policy (section 10 of the paper)."""

import math
from collections.abc import Sequence

import numpy as np

from twbr_rllib.bounds.changepoint import log_change_evidence
from twbr_rllib.bounds.looks import harmonic_share


class Watch:
    """Tests each deployment's collected returns. Its gate's returns are left out, since passing selected them."""

    def __init__(self, false_alarm_rate: float, seed: int) -> None:
        self._false_alarm_rate = false_alarm_rate
        self._rng = np.random.default_rng(seed)
        self._deployments = 0
        self._returns: list[float] = []
        self._tie_breaks: list[float] = []

    def restart(self) -> None:
        self._returns, self._tie_breaks = [], []

    def add(self, returns: Sequence[float]) -> None:
        if not self._returns:
            self._deployments += 1
        self._returns.extend(returns)
        self._tie_breaks.extend(self._rng.random(len(returns)).tolist())

    def sees_a_change(self) -> bool:
        level = self._false_alarm_rate * harmonic_share(self._deployments)
        return log_change_evidence(np.lexsort((self._tie_breaks, self._returns))) >= -math.log(level)
