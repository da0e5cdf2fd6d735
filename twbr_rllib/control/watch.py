"""Noticing that the target has changed under the deployed policy (section 10 of the paper)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from twbr_rllib.bounds.changepoint import chance_of_the_first_streak, log_change_evidence
from twbr_rllib.bounds.interval import harmonic_share

_TYPICAL_POLICIES = 4
_STREAK_SHARE = 1 / 3  # of the false alarm rate; the rest is for the returns
_TRIALS_BETWEEN_CHECKS = 9
_FEWEST_EPISODES = 100  # in a shorter run, a tenth of the episodes could not show a change


@dataclass
class _Stream:
    level: float  # fixed before the first return is seen
    returns: list[float] = field(default_factory=list)
    tie_breaks: list[float] = field(default_factory=list)
    tested: int = 0  # the returns at the last test


class Watch:
    """Tests each policy's own returns. A prior keeps its history while another is deployed: a drift lowers the
    deployed prior's mean, and so tends to bring just such a switch."""

    def __init__(self, false_alarm_rate: float, seed: int) -> None:
        self._false_alarm_rate = false_alarm_rate
        self._rng = np.random.default_rng(seed)
        self._opened = self._missed = 0
        self._streams: dict[str, _Stream] = {}

    def miss(self, episodes: int) -> None:
        """Trials show no change of the target, since their policy changes too."""
        self._missed += episodes

    def is_due(self, run_episodes: float) -> bool:
        """Whether the deployed policy should play in place of a trial."""
        return self._missed >= _TRIALS_BETWEEN_CHECKS and run_episodes >= _FEWEST_EPISODES

    def add(self, policy_hash: str, returns: Sequence[float]) -> None:
        self._missed = 0
        if policy_hash not in self._streams:
            self._opened += 1
            level = self._false_alarm_rate * (1 - _STREAK_SHARE) * harmonic_share(self._opened, _TYPICAL_POLICIES)
            self._streams[policy_hash] = _Stream(level)
        self._streams[policy_hash].returns.extend(returns)
        self._streams[policy_hash].tie_breaks.extend(self._rng.random(len(returns)).tolist())

    def sees_a_change(self, policy_hash: str) -> bool:
        stream = self._streams.get(policy_hash)
        if stream is None or stream.tested == len(stream.returns):
            return False
        stream.tested = len(stream.returns)
        return log_change_evidence(np.lexsort((stream.tie_breaks, stream.returns))) >= -math.log(stream.level)

    def sees_a_breakdown(self, failed: Sequence[bool], opening: int, priors: int) -> bool:
        """Whether one of that many priors has gone from never failing to always failing. Its returns alone would take
        tens of episodes to show that, if only its `opening` episodes came before the change."""
        return chance_of_the_first_streak(failed, opening) <= self._false_alarm_rate * _STREAK_SHARE / priors

    def forget(self) -> None:
        self._streams.clear()
