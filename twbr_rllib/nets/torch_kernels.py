"""The operations that `Backprop` is made of, on any device. `kernels.c` has the same ones, by the same names.

Each writes into its last argument. All tensors are [E, rows, columns].
"""

import torch
from torch import Tensor

from twbr_rllib.nets.mlp import NORM_EPSILON


def product(left: Tensor, right: Tensor, out: Tensor) -> None:
    if left.shape[-1] == 1:
        torch.mul(left, right, out=out)
    elif out.shape[-1] == 1:  # BLAS is several times faster with one row than with one column
        torch.bmm(right.mT, left.mT, out=out.view(len(out), 1, -1))
    else:
        torch.bmm(left, right, out=out)


def relu(before: Tensor, after: Tensor) -> None:
    torch.clamp_min(before, 0, out=after)


def relu_backward(before: Tensor, gradient: Tensor) -> None:
    torch.ops.aten.threshold_backward.grad_input(gradient, before, 0, grad_input=gradient)


def norm_relu(before: Tensor, after: Tensor) -> None:
    torch.mul(before, _inverse_rms(before), out=after).relu_()


def norm_relu_backward(before: Tensor, gradient: Tensor) -> None:
    """The norm fixes each row's length, so the gradient loses its component along the row."""
    relu_backward(before, gradient)
    scale = _inverse_rms(before)
    along = (gradient * before).mean(dim=-1, keepdim=True).mul_(scale).mul_(scale)
    gradient.addcmul_(before, along, value=-1).mul_(scale)


def silu(before: Tensor, after: Tensor) -> None:
    torch.ops.aten.silu.out(before, out=after)


def silu_backward(before: Tensor, gradient: Tensor) -> None:
    torch.ops.aten.silu_backward.grad_input(gradient, before, grad_input=gradient)


def _inverse_rms(values: Tensor) -> Tensor:
    norm = torch.linalg.vector_norm(values, dim=-1, keepdim=True)
    return norm.square_().div_(values.shape[-1]).add_(NORM_EPSILON).rsqrt_()
