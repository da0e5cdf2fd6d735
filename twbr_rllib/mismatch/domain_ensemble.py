"""The default mismatch estimator: equation 2, with a network in place of the regression.

One ensemble predicts a step's outcome from (s, a) and a flag that says which system the row came from. The gap between
its two predictions is the shift. Its members' spread about the target's outcome is what online data has not settled.
Because both systems share one network, its errors are mostly shared too, and cancel in the gap.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from twbr_rllib.nets.adam import Adam, flushing_denormals
from twbr_rllib.nets.backprop import Backprop
from twbr_rllib.nets.mlp import StackedMLP
from twbr_rllib.nets.rows import Rows, spread_of
from twbr_rllib.records.system import System
from twbr_rllib.settings.transfer import MismatchSettings

_ROWS_A_PASS = 512
_OFFLINE, _ONLINE = 0.0, 1.0


class Mismatch(NamedTuple):
    """Root mean squares over the outcome's dimensions, in standard deviations of the offline outcome. Both are [N]."""

    gap: Tensor
    spread: Tensor

    @property
    def bound(self) -> Tensor:
        """The paper's U."""
        return self.gap + self.spread


def outcomes(rows: Rows) -> Tensor:
    """The change of state, and the reward. Shapes: [..., O + 1]."""
    return torch.cat([rows.next_observations - rows.observations, rows.rewards[..., None]], dim=-1)


class DomainEnsemble(nn.Module):
    outcome_mean: Tensor
    outcome_std: Tensor

    def __init__(self, system: System, settings: MismatchSettings) -> None:
        super().__init__()
        inputs, outputs = system.observation_size + system.action_size + 1, system.observation_size + 1
        self.network = StackedMLP((inputs, *settings.hidden, outputs), members=settings.members, activation="silu")
        self.optimiser = Adam(self.network)
        self.register_buffer("outcome_mean", torch.zeros(outputs))
        self.register_buffer("outcome_std", torch.ones(outputs))
        self._settings = settings

    def initialise(self, offline: Rows, generator: torch.Generator) -> None:
        self.network.initialise(generator)
        first_weight, _ = self.network.layers()[0]
        first_weight[:, -1] = 0  # the flag: the two systems are alike until online rows show otherwise
        self.outcome_mean.copy_(outcomes(offline).mean(dim=0))
        self.outcome_std.copy_(spread_of(outcomes(offline)))

    @flushing_denormals()
    def fit(self, offline: Rows, online: Rows | None, step_sizes: list[float], generator: torch.Generator) -> None:
        """One update for each step size, under a smooth L1 loss. Each member draws its own balanced batches."""
        sources = [(offline, _OFFLINE)] if online is None else [(offline, _OFFLINE), (online, _ONLINE)]
        members, share = self._settings.members, self._settings.batch_size // len(sources)
        flags = torch.cat([offline.packed.new_full((members, share, 1), flag) for _, flag in sources], dim=1)
        backprop = Backprop(self.network, share * len(sources), shared_inputs=False)
        for step_size in step_sizes:
            parts = [_draw(rows, members, share, generator) for rows, _ in sources]
            batch = Rows(torch.cat(parts, dim=1), offline.observation_size)
            predicted = backprop.forward(torch.cat([batch.state_actions, flags], dim=-1))
            errors = predicted - (outcomes(batch) - self.outcome_mean) / self.outcome_std
            backprop.to_parameters(errors.clamp_(-self._settings.linear_past, self._settings.linear_past))
            self.optimiser.step(step_size)

    def score(self, rows: Rows) -> Mismatch:
        """Uses (s, a) alone: filtering on s' would delete a stochastic task's rare outcomes."""
        backprop = Backprop(self.network, _ROWS_A_PASS)
        inputs = rows.packed.new_zeros(_ROWS_A_PASS, self.network.sizes[0])
        gaps, spreads = [], []
        for part in rows.state_actions.split(_ROWS_A_PASS):
            inputs[: len(part), :-1] = part
            inputs[:, -1] = _OFFLINE
            at_source = backprop.forward(inputs).mean(dim=0)
            inputs[:, -1] = _ONLINE
            on_target = backprop.forward(inputs)
            mean = on_target.mean(dim=0)
            gaps.append((mean - at_source).square().mean(dim=-1)[: len(part)])
            spreads.append((on_target - mean).square().mean(dim=0).mean(dim=-1)[: len(part)])
        return Mismatch(torch.cat(gaps).sqrt(), torch.cat(spreads).sqrt())


def _draw(rows: Rows, members: int, count: int, generator: torch.Generator) -> Tensor:
    indices = torch.randint(len(rows), (members * count,), generator=generator, device=generator.device)
    return rows.packed.index_select(0, indices).view(members, count, -1)
