"""Which online rows an estimate rests on. A target that drifts makes old ones misleading."""

import torch
from torch import Tensor

from twbr_rllib.mismatch.protocol import Evidence
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.settings.transfer import MismatchSettings

_HALF_LIVES_KEPT = 7  # older rows would count for under 1%


def remembered(steps: int, settings: MismatchSettings) -> int:
    """How many of the latest steps count at all."""
    return min(steps, settings.window or steps, _HALF_LIVES_KEPT * (settings.half_life or steps))


def recent_rows(online: PackedRows, settings: MismatchSettings) -> tuple[PackedRows, Tensor]:
    """The rows to estimate from, oldest first, and how much each counts."""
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
