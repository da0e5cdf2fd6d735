"""A `StackedMLP`'s forward and backward passes, derived by hand and run in place.

At these sizes autograd's bookkeeping and temporaries cost about as much as the matrix products do. Here a pass is a
fixed list of kernels on fixed buffers, and a column of ones in each layer's input makes the bias part of its product.
"""

from functools import partial

import torch
from torch import Tensor

from twbr_rllib.nets.kernels import Step, bind
from twbr_rllib.nets.mlp import StackedMLP

_CACHE_LINE = 16  # floats


class Backprop:
    """For batches of exactly `rows` rows. Holds views of the parameters, so build it once they are on their device.

    With `shared_inputs`, all members see the same batch [B, I]; without, each has its own [E, B, I].
    """

    def __init__(self, network: StackedMLP, rows: int, *, shared_inputs: bool = True) -> None:
        flat, members, activation = network.flat, network.members, network.activation
        if flat.grad is None:
            flat.grad = torch.zeros_like(flat)
        blocks = network.blocks(flat.detach())
        inputs = [_with_ones(flat, members, rows, width) for width in network.sizes[:-1]]
        if shared_inputs:
            inputs[0] = inputs[0][:1].expand(members, -1, -1)
        outputs = [flat.new_zeros(members, rows, width) for width in network.sizes[1:]]
        gradients = [torch.zeros_like(output) for output in outputs]

        self._forward: list[Step] = []
        self._backward: list[Step] = []  # from the last layer's gradient down to the first's
        for layer, block in enumerate(blocks):
            if layer:
                self._forward.append(bind(activation, outputs[layer - 1], inputs[layer][..., :-1]))
                self._backward[:0] = [
                    bind("product", gradients[layer], block[:, :-1].mT, gradients[layer - 1]),
                    bind(f"{activation}_backward", outputs[layer - 1], gradients[layer - 1]),
                ]
            self._forward.append(bind("product", inputs[layer], block, outputs[layer]))
        self._to_blocks = [
            bind("product", layer_inputs.mT, gradient, block)
            for layer_inputs, gradient, block in zip(inputs, gradients, network.blocks(flat.grad), strict=True)
        ]
        self._first_block, self._first_gradient = blocks[0], gradients[0]
        self.inputs = inputs[0][: 1 if shared_inputs else None, :, :-1]
        self.outputs, self.output_gradient = outputs[-1], gradients[-1]

    def forward(self, inputs: Tensor | None = None) -> Tensor:
        """Gives `outputs` [E, B, O], which the next call overwrites. With no argument, `inputs` is filled already."""
        if inputs is not None:
            self.inputs.copy_(inputs)
        _run(self._forward)
        return self.outputs

    def to_parameters(self, gradient: Tensor | None = None) -> None:
        """Overwrite the network's `.grad`. With no argument, `output_gradient` is filled already."""
        if gradient is not None:
            self.output_gradient.copy_(gradient)
        _run(self._backward)
        _run(self._to_blocks)

    def bind_to_inputs(self, out: Tensor) -> Step:
        """The pass from `output_gradient` to the gradient of the shared inputs' last columns, into `out` [1, B, N]."""
        weights = self._first_block[:, -1 - out.shape[-1] : -1].mT
        by_member = out.new_zeros(len(weights), *out.shape[1:])
        last_steps: list[Step] = [
            bind("product", self._first_gradient, weights, by_member),
            partial(torch.sum, by_member, dim=0, keepdim=True, out=out),
        ]
        return partial(_run, self._backward + last_steps)


def _with_ones(like: Tensor, members: int, rows: int, width: int) -> Tensor:
    """A buffer [E, B, width + 1] whose last column is 1, and whose rows start on cache lines."""
    return like.new_ones(members, rows, (width // _CACHE_LINE + 1) * _CACHE_LINE)[..., : width + 1]


def _run(steps: list[Step]) -> None:
    for step in steps:
        step()
