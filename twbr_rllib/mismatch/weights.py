"""From a row's mismatch to its replay weight. A row whose score is NaN gets none."""

from dataclasses import dataclass

import torch
from torch import Tensor

from twbr_rllib.mismatch.protocol import Evidence, Mismatch
from twbr_rllib.settings.transfer import DEFAULT_TEMPERATURE, ReplaySettings


def hard_weights(mismatch: Tensor, *, threshold: float) -> Tensor:
    """Equation 3: 1 within the threshold, and 0 past it. Shapes: [N] -> [N]."""
    return (mismatch <= threshold).to(mismatch.dtype)


def soft_weights(mismatch: Tensor, *, temperature: float) -> Tensor:
    """Weights that decay with mismatch. Shapes: [N] -> [N]."""
    return torch.exp(-temperature * mismatch).nan_to_num(nan=0.0)


def reward_certificate(mismatch: Mismatch, settings: ReplaySettings) -> Tensor:
    """1 where the reward that would be replayed is within its own threshold of the target's, else 0."""
    if mismatch.reward is None or settings.reward == "trust":
        return torch.ones_like(mismatch.gap)
    error = mismatch.reward.spread if settings.reward == "relabel" else mismatch.reward.bound
    return hard_weights(error, threshold=settings.reward_threshold)


def reward_only_share(mismatch: Mismatch, settings: ReplaySettings) -> float:
    """The share of rows whose dynamics hold, and whose reward is past its threshold by more than its spread."""
    if mismatch.reward is None:
        return 0.0
    differs = mismatch.reward.gap - mismatch.reward.spread > settings.reward_threshold
    return float((differs * hard_weights(mismatch.bound, threshold=settings.threshold)).mean())


@dataclass(frozen=True)
class Hard:
    def __call__(self, evidence: Evidence, mismatch: Mismatch, threshold: float) -> Tensor:
        return hard_weights(mismatch.bound, threshold=threshold)


@dataclass(frozen=True)
class Soft:
    temperature: float = DEFAULT_TEMPERATURE

    def __call__(self, evidence: Evidence, mismatch: Mismatch, threshold: float) -> Tensor:
        return soft_weights(mismatch.bound, temperature=self.temperature)


class Clipped(Soft):
    def __call__(self, evidence: Evidence, mismatch: Mismatch, threshold: float) -> Tensor:
        return super().__call__(evidence, mismatch, threshold) * hard_weights(mismatch.bound, threshold=threshold)
