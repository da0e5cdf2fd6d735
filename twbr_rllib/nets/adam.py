"""Adam on one flat parameter.

This calls the kernel behind `torch.optim.Adam(fused=True)`. That class imports the compiler stack, which adds seconds
to every trial, and its Python wrapper costs more than the kernel does for a small network.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class Adam(nn.Module):
    """A module, so that its moments are saved and moved with their owner's."""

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
        [parameter] = self._parameter
        assert parameter.grad is not None
        torch._fused_adam_(
            [parameter.detach()],
            [parameter.grad],
            [self.mean],
            [self.square],
            [],
            [self.steps.add_(1)],
            lr=step_size,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )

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
