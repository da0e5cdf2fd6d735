"""The actor's head: a diagonal Gaussian, which a tanh then squashes into the action range."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

LOG_STD_RANGE = (-5.0, 1.0)
_LOW, _WIDTH = LOG_STD_RANGE[0], LOG_STD_RANGE[1] - LOG_STD_RANGE[0]


class Gaussian(NamedTuple):
    """Before the tanh. Both are [..., A]."""

    mean: Tensor
    log_std: Tensor

    @classmethod
    def from_head(cls, head: Tensor) -> "Gaussian":
        """Shapes: [..., 2A]. The second half is a logit that places log σ within its range."""
        mean, logit = head.chunk(2, dim=-1)
        # Element-wise kernels vectorise only over contiguous memory.
        return cls(mean.contiguous(), _LOW + _WIDTH * torch.sigmoid(logit.contiguous()))

    def sample(self, noise: Tensor) -> Tensor:
        return torch.addcmul(self.mean, self.log_std.exp(), noise)

    def log_density(self, values: Tensor) -> Tensor:
        """Shapes: [..., A] -> [...]."""
        distance = (values - self.mean) / self.log_std.exp()
        return -(distance.square() / 2 + self.log_std + math.log(2 * math.pi) / 2).sum(dim=-1)


def logit_of_std(std: float) -> float:
    """The head's output that gives this standard deviation."""
    share = (math.log(std) - _LOW) / _WIDTH
    return math.log(share / (1 - share))


def log_std_slope(log_std: Tensor) -> Tensor:
    """The derivative of log σ by the head's logit."""
    above_low = log_std - _LOW
    return torch.addcmul(above_low, above_low, above_low, value=-1 / _WIDTH)
