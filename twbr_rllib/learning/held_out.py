"""Which threshold serves the critics best: a short trial at each, judged on online rows that they have not seen."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor

from twbr_rllib.learning.gradients import ReferenceGradients
from twbr_rllib.mismatch.training import Trainer
from twbr_rllib.nets.actor_critic import ActorCritic
from twbr_rllib.nets.adam import annealed
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.settings.learning import LearnerSettings

_TRIAL_UPDATES = 100


@torch.no_grad()
def held_out_errors(
    networks: ActorCritic,
    settings: LearnerSettings,
    *,
    online: PackedRows,
    held_out: PackedRows,
    pool: PackedRows,
    pool_weights: Sequence[Tensor],
    generator: torch.Generator,
) -> tuple[float, ...]:
    """For each weighting of the pool, the mean squared TD error on `held_out` of critics that trained with it.

    The trials share their Bellman targets and their batches, so that only the weights differ.
    """

    def targets_of(rows: PackedRows) -> Tensor:
        noise = torch.randn(rows.actions.shape, generator=generator, device=generator.device)
        return ReferenceGradients(networks, settings).values_and_targets(rows, noise)[1]

    rows = PackedRows(torch.cat([online.packed, pool.packed]), online.observation_size)
    targets, expected, errors = targets_of(rows), targets_of(held_out), []
    for weights in pool_weights:
        row_weights = torch.cat([weights.new_ones(len(online)), weights * len(online) / len(pool)])
        critics = copy.deepcopy(networks.critics)
        trainer = Trainer(critics, _weighted_slope, settings.batch_size, generator.clone_state())
        examples = torch.column_stack([rows.state_actions, targets, row_weights])
        trainer.run(examples, annealed(settings.critic_step_size, _TRIAL_UPDATES))
        errors.append(float((critics(held_out.state_actions)[..., 0] - expected).square().mean()))
    return tuple(errors)


def _weighted_slope(values: Tensor, targets_and_weights: Tensor) -> Tensor:
    targets, weights = targets_and_weights.split(1, dim=-1)
    return weights * (values - targets)
