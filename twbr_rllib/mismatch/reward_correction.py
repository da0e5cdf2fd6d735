"""DARC (Eysenbach et al., 2021): keep every row, and add log P_on(s' | s, a) / P_off(s' | s, a) to its reward."""

import torch

from twbr_rllib.mismatch.protocol import Evidence, Mismatch, RewardShift
from twbr_rllib.mismatch.transition_ratio import TransitionRatio
from twbr_rllib.settings.transfer import MismatchSettings


class RewardCorrection:
    """It finds no mismatch, so it acts only through `replay.reward: relabel`."""

    def __init__(self, settings: MismatchSettings, scale: float = 1.0, input_noise: float = 1.0) -> None:
        self._ratio, self._scale = TransitionRatio(settings, input_noise=input_noise), scale

    def fit(self, evidence: Evidence) -> None:
        self._ratio.fit(evidence)

    def score(self, evidence: Evidence) -> Mismatch:
        change = self._scale * self._ratio.log_ratio(evidence.offline)
        none = torch.zeros_like(change)
        return Mismatch(none, none, reward=RewardShift(none, none, change))
