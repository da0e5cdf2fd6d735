"""An ensemble of multilayer perceptrons that runs as one batched matrix product a layer."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

NORM_EPSILON = 1e-5

Activation = Literal["relu", "norm_relu", "silu"]
Layer = tuple[Tensor, Tensor]  # weight [E, inputs, outputs] and bias [E, 1, outputs]


class StackedMLP(nn.Module):
    """All parameters lie in one flat tensor, so an optimiser step or a Polyak average is a single operation."""

    def __init__(self, sizes: Sequence[int], *, members: int, activation: Activation) -> None:
        super().__init__()
        self.sizes = tuple(sizes)
        self.members = members
        self.activation = activation
        self.flat = nn.Parameter(torch.zeros(members * sum((fan_in + 1) * out for fan_in, out in pairwise(sizes))))

    def blocks(self, flat: Tensor) -> list[Tensor]:
        """Each layer's view [E, inputs + 1, outputs] of the parameters, or their gradient. The bias is last."""
        shapes = [(self.members, fan_in + 1, out) for fan_in, out in pairwise(self.sizes)]
        pieces = flat.split([math.prod(shape) for shape in shapes])
        return [piece.view(shape) for piece, shape in zip(pieces, shapes, strict=True)]

    def layers(self, *, detach: bool = True) -> list[Layer]:
        """Views of the parameters: writing to one changes the network."""
        return [(block[:, :-1], block[:, -1:]) for block in self.blocks(self.flat.detach() if detach else self.flat)]

    def initialise(self, generator: torch.Generator) -> None:
        for weight, bias in self.layers():
            bound = weight.shape[1] ** -0.5
            weight.uniform_(-bound, bound, generator=generator)
            bias.uniform_(-bound, bound, generator=generator)

    def forward(self, inputs: Tensor) -> Tensor:
        """Shapes: [B, I], which all members share, or [E, B, I] -> [E, B, O]."""
        *hidden_layers, (last_weight, last_bias) = self.layers(detach=False)
        hidden = inputs
        for weight, bias in hidden_layers:
            hidden = hidden @ weight + bias
            if self.activation == "norm_relu":
                hidden = functional.rms_norm(hidden, hidden.shape[-1:], eps=NORM_EPSILON)
            hidden = functional.silu(hidden) if self.activation == "silu" else functional.relu(hidden)
        return hidden @ last_weight + last_bias
