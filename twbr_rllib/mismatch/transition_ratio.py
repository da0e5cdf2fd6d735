"""The ratio P_on(s' | s, a) / P_off(s' | s, a), from one classifier on (s, a, s') and one on (s, a).

It reads each row's own outcome, so it can see a change in the odds of a rare one. It is noisy for the same reason.
"""

from functools import partial

import torch
from torch import Tensor

from twbr_rllib.mismatch.classifier import Classifier, ratio_as_mismatch
from twbr_rllib.mismatch.protocol import Evidence
from twbr_rllib.mismatch.weights import thinned
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.settings.transfer import MismatchSettings


class TransitionRatio:
    def __init__(self, settings: MismatchSettings, max_ratio: float = 1.0, input_noise: float = 0.0) -> None:
        self._settings, self._max_ratio, self._input_noise = settings, max_ratio, input_noise

    def fit(self, evidence: Evidence) -> None:
        offline, online, generator = evidence.offline, thinned(evidence), evidence.generator
        train = partial(Classifier, settings=self._settings, generator=generator, input_noise=self._input_noise)
        self._with_outcome = train(_steps(offline), _steps(online))
        self._without = train(offline.state_actions, online.state_actions)

    def score(self, evidence: Evidence) -> Tensor:
        return ratio_as_mismatch(self.log_ratio(evidence.offline), max_ratio=self._max_ratio)

    def log_ratio(self, rows: PackedRows) -> Tensor:
        return self._with_outcome.log_ratio(_steps(rows)) - self._without.log_ratio(rows.state_actions)


def _steps(rows: PackedRows) -> Tensor:
    """With the change of state in place of s', which is so close to s that the difference would drown."""
    return torch.cat([rows.state_actions, rows.next_observations - rows.observations], dim=1)
