"""The ratio P_on(s' | s, a) / P_off(s' | s, a), from one classifier on (s, a, s') and one on (s, a).

It reads each row's own outcome, so it can see a change in the odds of a rare one. It is noisy for the same reason.
"""

import torch
from torch import Tensor

from twbr_rllib.mismatch.classifier import Classifier, ratio_as_mismatch
from twbr_rllib.mismatch.protocol import Evidence
from twbr_rllib.mismatch.recency import thinned
from twbr_rllib.nets.rows import Rows
from twbr_rllib.settings.transfer import MismatchSettings


class TransitionRatio:
    def __init__(self, settings: MismatchSettings, max_ratio: float = 1.0) -> None:
        self._settings, self._max_ratio = settings, max_ratio

    def fit(self, evidence: Evidence) -> None:
        offline, online, generator = evidence.offline, thinned(evidence), evidence.generator
        self._with_outcome = Classifier(_steps(offline), _steps(online), self._settings, generator)
        self._without = Classifier(offline.state_actions, online.state_actions, self._settings, generator)

    def score(self, evidence: Evidence) -> Tensor:
        rows = evidence.offline
        log_ratio = self._with_outcome.log_ratio(_steps(rows)) - self._without.log_ratio(rows.state_actions)
        return ratio_as_mismatch(log_ratio, max_ratio=self._max_ratio)


def _steps(rows: Rows) -> Tensor:
    """With the change of state in place of s', which is so close to s that the difference would drown."""
    return torch.cat([rows.state_actions, rows.next_observations - rows.observations], dim=1)
