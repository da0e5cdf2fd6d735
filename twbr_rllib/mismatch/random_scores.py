"""A control: scores that know nothing. A fixed fraction of them is the random filter."""

import torch
from torch import Tensor

from twbr_rllib.mismatch.protocol import Evidence


class RandomScores:
    def fit(self, evidence: Evidence) -> None:
        """It learns nothing."""

    def score(self, evidence: Evidence) -> Tensor:
        return torch.rand(len(evidence.offline), generator=evidence.generator, device=evidence.generator.device)
