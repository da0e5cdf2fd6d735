"""Noticing that the target has changed under the deployed policy (section 10 of the paper)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from twbr_rllib.bounds.changepoint import log_change_evidence
from twbr_rllib.bounds.looks import harmonic_share

_TYPICAL_POLICIES = 4


@dataclass
class _Stream:
    level: float  # fixed before the first return is seen
    returns: list[float] = field(default_factory=list)
    tie_breaks: list[float] = field(default_factory=list)


class Watch:
    """Tests each policy's own returns. A prior keeps its history while another is deployed: a drift lowers the
    deployed prior's mean, and so tends to bring just such a switch."""

    def __init__(self, false_alarm_rate: float, seed: int) -> None:
        self._false_alarm_rate = false_alarm_rate
        self._rng = np.random.default_rng(seed)
        self._opened = 0
        self._streams: dict[str, _Stream] = {}

    def add(self, policy_hash: str, returns: Sequence[float]) -> None:
        if policy_hash not in self._streams:
            self._opened += 1
            level = self._false_alarm_rate * harmonic_share(self._opened, _TYPICAL_POLICIES)
            self._streams[policy_hash] = _Stream(level)
        self._streams[policy_hash].returns.extend(returns)
        self._streams[policy_hash].tie_breaks.extend(self._rng.random(len(returns)).tolist())

    def sees_a_change(self, policy_hash: str) -> bool:
        stream = self._streams[policy_hash]
        return log_change_evidence(np.lexsort((stream.tie_breaks, stream.returns))) >= -math.log(stream.level)

    def forget(self) -> None:
        self._streams.clear()
