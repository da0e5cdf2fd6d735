"""The user's limits, in the scaled units of the networks."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from twbr_rllib.nets.rows import Scaling
from twbr_rllib.policies.limits import Limits
from twbr_rllib.residual.rows import LoopState


@dataclass(frozen=True)
class ScaledLimits:
    columns: Tensor  # [L]; the observation that each limit is on
    signs: Tensor
    values: Tensor
    action_change: Tensor | None

    @classmethod
    def of(cls, limits: Limits, scaling: Scaling) -> Self:
        columns, signs, values = torch.tensor(limits.sides).reshape(-1, 3).T
        columns, change = columns.long(), limits.action_change
        values = (values - scaling.observation_mean[columns]) / scaling.observation_std[columns]
        half_range = (scaling.action_high - scaling.action_low) / 2
        return cls(columns, signs, values, None if change is None else torch.tensor(change) / half_range)

    def excess(self, observations: Tensor) -> Tensor:
        """How far each limit is passed, which is negative inside it. Shapes: [..., O] -> [..., L]."""
        return self.signs * (observations[..., self.columns] - self.values)

    def action(self, state: LoopState, corrections: Tensor | float) -> Tensor:
        """As in `policies/residual_graph.py`."""
        actions = (state.commands + corrections).clamp(-1, 1)
        if self.action_change is None:
            return actions
        return actions.clamp(state.last_actions - self.action_change, state.last_actions + self.action_change)
