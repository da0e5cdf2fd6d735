"""Training a `StackedMLP` in place: its forward and backward passes, derived by hand, and Adam.

At these sizes autograd's bookkeeping and temporaries cost about as much as the matrix products do. Here a pass is a
fixed list of kernels on fixed buffers, and a column of ones in each layer's input makes the bias part of its product.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from twbr_rllib.nets.kernels import Step, bind
from twbr_rllib.nets.networks import StackedMLP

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
        return in_turn(*self._backward, *last_steps)


class Adam(nn.Module):
    """Adam on one parameter. It is a module, so that its moments are saved and moved with their owner's."""

    mean: Tensor
    square: Tensor
    steps: Tensor

    def __init__(self, parameter: nn.Parameter) -> None:
        super().__init__()
        self._parameter = [parameter]  # in a list, so that it is not saved twice
        self.register_buffer("mean", torch.zeros_like(parameter))
        self.register_buffer("square", torch.zeros_like(parameter))
        self.register_buffer("steps", torch.zeros((), device=parameter.device))

    def step(self, step_size: float) -> None:
        self.bind(self.steps.new_tensor(step_size))()

    def bind(self, step_size: Tensor) -> Step:
        """For many steps, between which `step_size` and the gradient are overwritten in place."""
        [parameter] = self._parameter
        if parameter.grad is None:
            parameter.grad = torch.zeros_like(parameter)
        tensors = (parameter.grad, step_size, self.steps, self.mean, self.square, parameter.detach())
        return bind("adam", *(tensor.view(1, 1, -1) for tensor in tensors))

    def reset(self) -> None:
        for buffer in self.buffers():
            buffer.zero_()


def in_turn(*steps: Step) -> Step:
    return partial(_run, list(steps))


def annealed(step_size: float, updates: int) -> list[float]:
    """A cosine decay to zero. It leaves no gradient noise in the weights."""
    return [step_size * (1 + math.cos(math.pi * update / updates)) / 2 for update in range(updates)]


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """The moments of dead units decay into denormal numbers, on which a CPU is many times slower.

    The flag is the thread's, so it is cleared again: a simulator in this process must compute as a remote one does.
    """
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _with_ones(like: Tensor, members: int, rows: int, width: int) -> Tensor:
    """A buffer [E, B, width + 1] whose last column is 1, and whose rows start on cache lines."""
    return like.new_ones(members, rows, (width // _CACHE_LINE + 1) * _CACHE_LINE)[..., : width + 1]


def _run(steps: list[Step]) -> None:
    for step in steps:
        step()
