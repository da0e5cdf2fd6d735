"""What the progress table says about the networks. Measured between updates, so the updates compute no loss."""

import torch
from torch import Tensor

from twbr_rllib.learning.anchor import Anchor
from twbr_rllib.learning.gradients import ReferenceGradients
from twbr_rllib.learning.losses import actor_loss
from twbr_rllib.learning.replay import ReplayBuffer
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.records.learning import Losses

_LOSS_ROWS = 256
_DRIFT_ROWS = 1024


@torch.no_grad()
def measure(
    reference: ReferenceGradients,
    replay: ReplayBuffer,
    pool_rewards: Tensor,
    charges: Tensor | None,
    anchor: Anchor,
    kl_weight: float,
    generator: torch.Generator,
) -> Losses:
    """TD drift is measured with `pool_rewards`, so that a changed reward does not pass for changed dynamics."""
    online = replay.batch(len(replay.pool) + random_rows(replay.online, _LOSS_ROWS, generator), charges)
    values, divergence = reference.values_and_divergence(online.observations, anchor, _noise(online, generator))
    offline = random_rows(replay.pool, _DRIFT_ROWS, generator)
    rows = replay.pool[offline]
    rows.rewards.copy_(pool_rewards[offline] + (0 if charges is None else charges[offline]))
    drift, admitted = _squared_td_errors(reference, rows, generator), replay.weights[offline] > 0
    return Losses(
        critic_loss=float(_squared_td_errors(reference, online, generator).mean()),
        actor_loss=float(actor_loss(values, divergence, kl_weight=kl_weight)),
        kl=float(divergence.mean()),
        mean_q=float(values.mean()),
        td_drift=float(drift.mean()),
        td_drift_admitted=float(drift[admitted].mean()) if admitted.any() else None,
    )


def random_rows(rows: PackedRows, count: int, generator: torch.Generator) -> Tensor:
    return torch.randint(len(rows), (count,), generator=generator, device=generator.device)


def _squared_td_errors(reference: ReferenceGradients, rows: PackedRows, generator: torch.Generator) -> Tensor:
    values, targets = reference.values_and_targets(rows, _noise(rows, generator))
    return (values - targets).square().mean(dim=0)


def _noise(rows: PackedRows, generator: torch.Generator) -> Tensor:
    return torch.randn(rows.actions.shape, generator=generator, device=generator.device)
