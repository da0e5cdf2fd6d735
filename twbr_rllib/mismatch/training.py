"""Minibatch training of the estimators' networks."""

from collections.abc import Callable

import torch
from torch import Tensor

from twbr_rllib.nets.backprop import Adam, Backprop, flushing_denormals
from twbr_rllib.nets.networks import StackedMLP

Slope = Callable[[Tensor, Tensor], Tensor]  # a loss's gradient by the outputs, given them and their targets

_LINEAR_PAST = 0.05
_WEIGHT_DECAY = 0.02


def smooth_l1_slope(outputs: Tensor, targets: Tensor) -> Tensor:
    """Nearly the absolute error, so that contacts do not dominate the loss."""
    return (outputs - targets).clamp_(-_LINEAR_PAST, _LINEAR_PAST)


class Trainer:
    """Each member draws its own batches."""

    def __init__(self, network: StackedMLP, slope: Slope, batch_size: int, generator: torch.Generator) -> None:
        self._network, self._slope, self._batch_size, self._generator = network, slope, batch_size, generator
        self._optimiser = Adam(network.flat)
        self._backprop = Backprop(network, batch_size, shared_inputs=False)

    @flushing_denormals()
    def run(self, examples: Tensor, step_sizes: list[float], input_noise: float = 0.0) -> None:
        """One update for each step size. A row of `examples` holds the inputs, and then the targets."""
        network, generator = self._network, self._generator
        members, inputs = network.members, network.sizes[0]
        size = examples.new_zeros(())
        step = self._optimiser.bind(size)
        for step_size in step_sizes:
            rows = torch.randint(
                len(examples), (members * self._batch_size,), generator=generator, device=generator.device
            )
            batch = examples.index_select(0, rows).view(members, self._batch_size, -1)
            seen = batch[..., :inputs]
            outputs = self._backprop.forward(
                torch.normal(seen, input_noise, generator=generator) if input_noise else seen
            )
            self._backprop.to_parameters(self._slope(outputs, batch[..., inputs:]))
            size.fill_(step_size)
            step()
            network.flat.detach().mul_(1 - step_size * _WEIGHT_DECAY)
