"""Training a `StackedMLP` in place: its forward and backward passes, derived by hand, and Adam.

At these sizes autograd's bookkeeping and temporaries cost about as much as the matrix products do. Here a pass is a
fixed list of kernels on fixed buffers, and a column of ones in each layer's input makes the bias part of its product.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional

from twbr_rllib.nets.kernels import Step, bind, in_turn
from twbr_rllib.nets.networks import StackedMLP

_CACHE_LINE = 16  # floats


class Backprop:
    """For batches of exactly `rows` rows. Holds views of the parameters, so build it once they are on their device.

    With `shared_inputs`, all members see the same batch [B, I]; without, each has its own [E, B, I]. The parameters'
    gradient goes to `by_parameters`, or else to the network's `.grad`.
    """

    def __init__(
        self, network: StackedMLP, rows: int, *, shared_inputs: bool = True, by_parameters: Tensor | None = None
    ) -> None:
        flat, members, activation = network.flat, network.members, network.activation
        by_blocks = network.blocks(_gradient_of(flat) if by_parameters is None else by_parameters)
        blocks = network.blocks(flat.detach())
        inputs = [_with_ones(flat, members, rows, width) for width in network.sizes[:-1]]
        if shared_inputs:
            inputs[0] = inputs[0][:1].expand(members, -1, -1)
        outputs = [flat.new_zeros(members, rows, width) for width in network.sizes[1:]]
        gradients = [torch.zeros_like(output) for output in outputs]

        forward: list[Step] = []
        backward: list[Step] = []  # from the last layer's gradient down to the first's
        for layer, block in enumerate(blocks):
            if layer:
                forward.append(bind(activation, outputs[layer - 1], inputs[layer][..., :-1]))
                backward[:0] = [
                    bind("product", gradients[layer], block[:, :-1].mT, gradients[layer - 1]),
                    bind(f"{activation}_backward", outputs[layer - 1], gradients[layer - 1]),
                ]
            forward.append(bind("product", inputs[layer], block, outputs[layer]))
        to_blocks = [
            bind("product", layer_inputs.mT, gradient, by_block)
            for layer_inputs, gradient, by_block in zip(inputs, gradients, by_blocks, strict=True)
        ]
        self._backward, self._first_block, self._first_gradient = backward, blocks[0], gradients[0]
        self.inputs = inputs[0][: 1 if shared_inputs else None, :, :-1]
        self.outputs, self.output_gradient = outputs[-1], gradients[-1]
        self.forward_pass = in_turn(*forward)  # from `inputs` to `outputs`
        self.backward_pass = in_turn(*backward, *to_blocks)  # from `output_gradient` to the parameters' gradient

    def forward(self, inputs: Tensor) -> Tensor:
        """Gives `outputs` [E, B, O], which the next call overwrites."""
        self.inputs.copy_(inputs)
        self.forward_pass()
        return self.outputs

    def bind_to_inputs(self, out: Tensor) -> Step:
        """The pass from `output_gradient` to the gradient of the shared inputs' last columns, into `out` [1, B, N]."""
        weights = self._first_block[:, -1 - out.shape[-1] : -1].mT
        by_member = out.new_zeros(len(weights), *out.shape[1:])
        to_members = bind("product", self._first_gradient, weights, by_member)
        return in_turn(*self._backward, to_members, bind("add_members", by_member, out))


class Predictor:
    """A network's outputs for any number of rows, with no gradient. It takes them in passes that fit in the cache."""

    def __init__(self, network: StackedMLP, rows_a_pass: int = 256) -> None:
        self._passes = Backprop(network, rows_a_pass, by_parameters=torch.empty_like(network.flat))

    def __call__(self, inputs: Tensor) -> Tensor:
        """Shapes: [N, I] -> [E, N, O]."""
        passes = self._passes
        members, rows, size = passes.outputs.shape
        outputs = inputs.new_empty(members, len(inputs), size)
        for part, out in zip(inputs.split(rows), outputs.split(rows, dim=1), strict=True):
            if len(part) < rows:  # or what an earlier call left would choose the kernel, and so the rounding
                part = functional.pad(part, (0, 0, 0, rows - len(part)))
            out.copy_(passes.forward(part)[:, : out.shape[1]])
        return outputs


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
        tensors = (_gradient_of(parameter), step_size, self.steps, self.mean, self.square, parameter.detach())
        return bind("adam", *(tensor.view(1, 1, -1) for tensor in tensors))

    def reset(self) -> None:
        for buffer in self.buffers():
            buffer.zero_()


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


def _gradient_of(parameter: nn.Parameter) -> Tensor:
    if parameter.grad is None:
        parameter.grad = torch.zeros_like(parameter)
    return parameter.grad
