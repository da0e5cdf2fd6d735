"""The operations that a fast update is made of, on any device. The C files have the same ones, by the same names.

Each writes into its last argument. All tensors are [E, rows, columns].
"""

import torch
from torch import Tensor

from twbr_rllib.nets.networks import NORM_EPSILON, Gaussian, log_std_slope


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


def cosine_layer(inputs: Tensor, waves: Tensor, weights: Tensor, out: Tensor) -> None:
    """All members share `waves`."""
    torch.bmm((inputs @ waves).cos_(), weights, out=out)


def squashed_sample(head: Tensor, noise: Tensor, actions: Tensor) -> None:
    torch.tanh(Gaussian.from_head(head).sample(noise), out=actions)


def log_density(head: Tensor, noise: Tensor, out: Tensor) -> None:
    out.copy_(Gaussian.from_head(head).squashed_log_density(noise)[..., None])


def squashed_sample_backward(
    head: Tensor, noise: Tensor, actions: Tensor, by_actions: Tensor, prior_head: Tensor, terms: Tensor, out: Tensor
) -> None:
    """With the gradients of the KL term and of the entropy bonus added. `terms` holds the KL term's weight, the log of
    the prior's noise scale, and the temperature.

    The KL divergence's derivative is (μ - μ₀) / σ₀² by μ, and σ² / σ₀² - 1 by log σ. The log density's is twice the
    action by the sample, and -1 by log σ.
    """
    policy, prior = Gaussian.from_head(head), Gaussian.from_head(prior_head)
    kl_weight, log_noise_scale, temperature = terms.unbind(dim=-1)
    std, precision = policy.log_std.exp(), (-2 * (prior.log_std + log_noise_scale)).exp()
    by_sample = by_actions * (1 - actions * actions) + 2 * temperature * actions
    by_mean = by_sample + kl_weight * (policy.mean - prior.mean) * precision
    by_log_std = by_sample * std * noise + kl_weight * (std * std * precision - 1) - temperature
    torch.cat([by_mean, by_log_std * log_std_slope(policy.log_std)], dim=-1, out=out)


def cloning_backward(actions: Tensor, logged: Tensor, values: Tensor, row_weights: Tensor, out: Tensor) -> None:
    """Adds that of the weighted squared distances from the logged actions, times the mean size of the lowest value."""
    out.addcmul_(actions - logged, 2 * values.amin(dim=0).abs().mean() * row_weights)


def wear_backward(head: Tensor, commands: Tensor, prices: Tensor, reach: Tensor, out: Tensor) -> None:
    """Of price × |next action - action|, by the head's mean. Rows come in pairs: a step's start, and its end."""
    corrections = head[..., : commands.shape[-1]].tanh()
    wanted = commands + reach * corrections
    actions = wanted.clamp(-1, 1)
    by_move = prices * (actions[:, 1::2] - actions[:, ::2]).sign()
    by_actions = torch.stack([-by_move, by_move], dim=2).flatten(1, 2)
    out.copy_(by_actions * (actions == wanted) * reach * (1 - corrections.square()))


def add_members(parts: Tensor, out: Tensor) -> None:
    torch.sum(parts, dim=0, keepdim=True, out=out)


def copy(source: Tensor, out: Tensor) -> None:
    out.copy_(source)


def td_backward(
    outcomes: Tensor,
    next_values: Tensor,
    log_densities: Tensor,
    values: Tensor,
    row_weights: Tensor,
    factors: Tensor,
    out: Tensor,
) -> None:
    """Of the weighted squared TD errors. `outcomes` holds each row's reward and whether it continues, and `factors`
    the reward scale, the discount and the temperature."""
    rewards, discounts = (outcomes * factors[..., :2]).chunk(2, dim=-1)
    soft_values = next_values.amin(dim=0) - factors[..., 2:] * log_densities
    torch.sub(values, torch.addcmul(rewards, discounts, soft_values), out=out).mul_(2 * row_weights)


def lowest_backward(values: Tensor, out: Tensor) -> None:
    """Of the negated mean, over the rows, of the members' lowest value."""
    is_lowest = torch.eq(values, values.amin(dim=0), out=out)
    is_lowest.div_(-values.shape[1] * is_lowest.sum(dim=0))


def clipped_error(outputs: Tensor, targets: Tensor, limit: Tensor, out: Tensor) -> None:
    torch.sub(outputs, targets, out=out).clamp_(-limit, limit)


def decay(step_size: Tensor, rate: Tensor, parameter: Tensor) -> None:
    parameter.mul_(1 - step_size * rate)


def adam(gradient: Tensor, step_size: Tensor, steps: Tensor, mean: Tensor, square: Tensor, parameter: Tensor) -> None:
    """The kernel behind `torch.optim.Adam(fused=True)`. That class imports the compiler stack, which takes seconds."""
    torch._fused_adam_(
        [parameter],
        [gradient],
        [mean],
        [square],
        [],
        [steps.add_(1).view(())],
        lr=step_size.view(()),
        beta1=0.9,
        beta2=0.999,
        weight_decay=0.0,
        eps=1e-8,
        amsgrad=False,
        maximize=False,
    )


def _inverse_rms(values: Tensor) -> Tensor:
    norm = torch.linalg.vector_norm(values, dim=-1, keepdim=True)
    return norm.square_().div_(values.shape[-1]).add_(NORM_EPSILON).rsqrt_()
