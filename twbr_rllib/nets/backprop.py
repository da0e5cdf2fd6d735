"""A `StackedMLP`'s forward and backward passes, derived by hand and run in place.

At these sizes autograd's bookkeeping and temporaries cost about as much as the matrix products do. Here each layer
keeps its buffers between calls, and a column of ones in its input makes the bias part of the matrix product.
"""

import torch
from torch import Tensor

from twbr_rllib.nets.mlp import NORM_EPSILON, Activation, StackedMLP

_ALIGNMENT = 16  # floats in a cache line
_relu_backward = torch.ops.aten.threshold_backward.grad_input
_silu_backward = torch.ops.aten.silu_backward.grad_input


class _Linear:
    """One layer, with the buffer that its inputs are written to."""

    def __init__(self, block: Tensor, block_gradient: Tensor, rows: int, *, shared_inputs: bool) -> None:
        members, width, outputs = block.shape
        padded = block.new_ones(1 if shared_inputs else members, rows, -(-width // _ALIGNMENT) * _ALIGNMENT)
        with_ones = padded[..., :width].expand(members, -1, -1)
        self.inputs = padded[..., : width - 1]
        self.outputs = block.new_empty(members, rows, outputs)
        self.weight = block[:, :-1]
        self._is_scalar = outputs == 1
        # BLAS is several times faster with one row than with one column, so a scalar head runs transposed.
        if self._is_scalar:
            self._forward = (block.view(members, 1, width), with_ones.mT, self.outputs.view(members, 1, rows))
            self._backward = (with_ones, block_gradient.view(members, 1, width))
        else:
            self._forward = (with_ones, block, self.outputs)
            self._backward = (with_ones.mT, block_gradient)
        self._transposed = self.weight.mT

    def forward(self) -> Tensor:
        left, right, product = self._forward
        torch.bmm(left, right, out=product)
        return self.outputs

    def to_parameters(self, gradient: Tensor) -> None:
        inputs, out = self._backward
        if self._is_scalar:
            torch.bmm(gradient.view(len(out), 1, -1), inputs, out=out)
        else:
            torch.bmm(inputs, gradient, out=out)

    def to_inputs(self, gradient: Tensor, out: Tensor) -> Tensor:
        return (torch.mul if self._is_scalar else torch.bmm)(gradient, self._transposed, out=out)


class _Activation:
    """Carries one layer's outputs into the next one's inputs, and the gradient back."""

    def __init__(self, kind: Activation, before: Tensor, after: Tensor) -> None:
        self._kind, self._before, self._after = kind, before, after
        self.gradient = torch.empty_like(before)
        self._scale = before.new_empty(*before.shape[:2], 1)
        self._epsilon = before.new_tensor(NORM_EPSILON)

    def forward(self) -> None:
        before = self._before
        if self._kind == "silu":
            torch.ops.aten.silu.out(before, out=self._after)
            return
        if self._kind == "norm_relu":
            norm = torch.linalg.vector_norm(before, dim=-1, keepdim=True)
            before.mul_(torch.addcmul(self._epsilon, norm, norm, value=1 / before.shape[-1], out=self._scale).rsqrt_())
        torch.clamp_min(before, 0, out=self._after)

    def backward(self) -> Tensor:
        """Overwrites the next layer's inputs, so take that layer's own gradient first."""
        gradient, before = self.gradient, self._before
        if self._kind == "silu":
            return _silu_backward(gradient, before, grad_input=gradient)
        if self._kind == "relu":
            return _relu_backward(gradient, before, 0, grad_input=gradient)
        # The norm fixes each row's length, so the gradient loses its component along the row.
        along = self._after.mul_(gradient).sum(dim=-1, keepdim=True)
        _relu_backward(gradient, before, 0, grad_input=gradient)
        return gradient.addcmul_(before, along, value=-1 / before.shape[-1]).mul_(self._scale)


class Backprop:
    """For batches of exactly `rows` rows. Holds views of the parameters, so build it once they are on their device.

    With `shared_inputs`, all members see the same batch [B, I]; without, each has its own [E, B, I].
    """

    def __init__(self, network: StackedMLP, rows: int, *, shared_inputs: bool = True) -> None:
        if network.flat.grad is None:
            network.flat.grad = torch.zeros_like(network.flat)
        blocks = zip(network.blocks(network.flat.detach()), network.blocks(network.flat.grad), strict=True)
        self._layers = [
            _Linear(block, gradient, rows, shared_inputs=shared_inputs and index == 0)
            for index, (block, gradient) in enumerate(blocks)
        ]
        self._above = [
            (_Activation(network.activation, below.outputs, layer.inputs), layer)
            for below, layer in zip(self._layers, self._layers[1:], strict=False)
        ]

    def forward(self, inputs: Tensor) -> Tensor:
        """The outputs [E, B, O], in a buffer that the next call overwrites. One backward pass may follow."""
        self._layers[0].inputs.copy_(inputs)
        outputs = self._layers[0].forward()
        for activation, layer in self._above:
            activation.forward()
            outputs = layer.forward()
        return outputs

    def to_parameters(self, gradient: Tensor) -> None:
        """Overwrite the network's `.grad`, given the gradient [E, B, O] of the outputs."""
        for activation, layer in reversed(self._above):
            layer.to_parameters(gradient)
            layer.to_inputs(gradient, out=activation.gradient)
            gradient = activation.backward()
        self._layers[0].to_parameters(gradient)

    def to_inputs(self, gradient: Tensor, *, first: int) -> Tensor:
        """The gradient of the shared inputs, from column `first` on. Shapes: [E, B, O] -> [B, I - first]."""
        for activation, layer in reversed(self._above):
            layer.to_inputs(gradient, out=activation.gradient)
            gradient = activation.backward()
        return torch.bmm(gradient, self._layers[0].weight[:, first:].mT).sum(dim=0)
