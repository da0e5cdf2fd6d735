"""Transitions as the networks see them: scaled, and packed into one matrix."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from twbr_rllib.records.messages import System
from twbr_rllib.records.transitions import Transitions

_CONSTANT_BELOW = 1e-6


@dataclass(frozen=True)
class PackedRows:
    """The last axis holds: observation, action, next observation, reward, and 0 where the task ended, else 1."""

    packed: Tensor
    observation_size: int

    def __len__(self) -> int:
        return len(self.packed)

    def __getitem__(self, rows: slice | Tensor) -> Self:
        return type(self)(self.packed[rows], self.observation_size)

    @property
    def observations(self) -> Tensor:
        return self.packed[..., : self.observation_size]

    @property
    def actions(self) -> Tensor:
        return self.state_actions[..., self.observation_size :]

    @property
    def state_actions(self) -> Tensor:
        return self.packed[..., : -self.observation_size - 2]

    @property
    def next_observations(self) -> Tensor:
        return self.packed[..., -self.observation_size - 2 : -2]

    @property
    def rewards(self) -> Tensor:
        return self.packed[..., -2]

    @property
    def continues(self) -> Tensor:
        return self.packed[..., -1]


def spread_of(values: Tensor) -> Tensor:
    """Each column's standard deviation, or 1 for a constant column. Shapes: [N, D] -> [D]."""
    std = values.std(dim=0, correction=0)
    return torch.where(std < _CONSTANT_BELOW, 1.0, std)


class Scaling(nn.Module):
    """Standardises observations, and maps the system's action range to [-1, 1]."""

    observation_mean: Tensor
    observation_std: Tensor
    action_low: Tensor
    action_high: Tensor

    def __init__(self, system: System) -> None:
        super().__init__()
        self.register_buffer("observation_mean", torch.zeros(system.observation_size))
        self.register_buffer("observation_std", torch.ones(system.observation_size))
        self.register_buffer("action_low", torch.tensor(system.action_low, dtype=torch.float32))
        self.register_buffer("action_high", torch.tensor(system.action_high, dtype=torch.float32))

    def fit(self, transitions: Transitions) -> None:
        observations = self._tensor(transitions.observations)
        self.observation_mean.copy_(observations.mean(dim=0))
        self.observation_std.copy_(spread_of(observations))

    def standardise(self, observations: Tensor) -> Tensor:
        return (observations - self.observation_mean) / self.observation_std

    def to_unit(self, actions: Tensor) -> Tensor:
        return (2 * (actions - self.action_low) / (self.action_high - self.action_low) - 1).clamp(-1, 1)

    def from_unit(self, actions: Tensor) -> Tensor:
        return self.action_low + (self.action_high - self.action_low) / 2 * (1 + actions)

    def pack(self, transitions: Transitions) -> PackedRows:
        columns = (
            self.standardise(self._tensor(transitions.observations)),
            self.to_unit(self._tensor(transitions.actions)),
            self.standardise(self._tensor(transitions.next_observations)),
            self._tensor(transitions.rewards)[:, None],
            self._tensor(~transitions.terminations)[:, None],
        )
        return PackedRows(torch.cat(columns, dim=1), len(self.observation_mean))

    def _tensor(self, column: np.ndarray) -> Tensor:
        return torch.tensor(column, dtype=torch.float32, device=self.observation_mean.device)
