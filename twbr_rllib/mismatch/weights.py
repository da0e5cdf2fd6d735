"""From an offline row's mismatch to its replay weight (equations 3 and 4). A row whose score is NaN gets weight 0."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from twbr_rllib.errors import InputError
from twbr_rllib.mismatch.protocol import EstimateError, Estimator, Evidence, Mismatch, WeightRule
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.settings.transfer import DEFAULT_TEMPERATURE, MismatchSettings, ReplaySettings

_HALF_LIVES_KEPT = 7  # older rows would count for under 1%


def hard_weights(mismatch: Tensor, *, threshold: float) -> Tensor:
    """Equation 3: 1 within the threshold, and 0 past it. Shapes: [N] -> [N]."""
    return (mismatch <= threshold).to(mismatch.dtype)


def soft_weights(mismatch: Tensor, *, temperature: float) -> Tensor:
    """Equation 4: weights that decay with mismatch. Shapes: [N] -> [N]."""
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
class Filter:
    """An estimator and a weight rule. Either may be the user's, so their answers are checked."""

    estimator: Estimator
    rule: WeightRule
    min_rows: int

    def estimate(self, evidence: Evidence) -> Mismatch:
        """Raises EstimateError where the rows are too few, or the arithmetic fails. Any other error is a fault."""
        if len(evidence.online) < self.min_rows:
            raise EstimateError(f"it needs {self.min_rows:,} online rows (`mismatch.min_rows`)")
        try:
            self.estimator.fit(evidence)
            scores = self.estimator.score(evidence)
        except (FloatingPointError, torch.linalg.LinAlgError) as error:
            raise EstimateError(str(error)) from error
        _require_one_a_row(scores.bound if isinstance(scores, Mismatch) else scores, evidence, "mismatch.estimator")
        mismatch = Mismatch.of(scores).to(evidence.offline.packed.device)
        if mismatch.bound.isnan().all():
            raise EstimateError("every score is NaN")
        return mismatch

    def weigh(self, evidence: Evidence, mismatch: Mismatch, threshold: float) -> Tensor:
        weights = self.rule(evidence, mismatch, threshold)
        _require_one_a_row(weights, evidence, "replay.weight")
        if not (weights.isfinite() & (weights >= 0)).all():
            raise InputError("`replay.weight` gave a weight that is negative, infinite or NaN. Give such a row 0.")
        return weights.detach().to(evidence.offline.packed)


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


def remembered(steps: int, settings: MismatchSettings) -> int:
    """How many of the latest online steps an estimate uses. If the target drifts, older ones mislead."""
    return min(steps, settings.window or steps, _HALF_LIVES_KEPT * (settings.half_life or steps))


def recent_rows(online: PackedRows, settings: MismatchSettings) -> tuple[PackedRows, Tensor]:
    """The online rows to estimate from, oldest first, and how much each counts."""
    span = remembered(len(online), settings)
    count = min(span, settings.max_rows)
    ages = torch.arange(count - 1, -1, -1, device=online.packed.device) * span // count
    recency = (
        torch.ones(count, device=ages.device) if settings.half_life is None else 0.5 ** (ages / settings.half_life)
    )
    return online[len(online) - 1 - ages], recency


def thinned(evidence: Evidence) -> PackedRows:
    """The online rows, each kept with a chance of its recency: for estimators whose rows all count alike."""
    generator = evidence.generator
    chances = torch.rand(len(evidence.online), generator=generator, device=generator.device)
    return evidence.online[chances < evidence.recency]


def _require_one_a_row(answer: Any, evidence: Evidence, key: str) -> None:
    if not isinstance(answer, Tensor) or answer.shape != (len(evidence.offline),):
        given = f"the shape {list(answer.shape)}" if isinstance(answer, Tensor) else f"a {type(answer).__name__}"
        raise InputError(f"`{key}` gave {given}. It must give a torch tensor of shape [{len(evidence.offline)}].")
