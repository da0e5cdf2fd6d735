"""The paper's equations 5 and 6, as pure functions. Training uses their gradients, derived in fast_gradients.py."""

import torch
from torch import Tensor

from twbr_rllib.nets.networks import Gaussian


def bellman_targets(rewards: Tensor, continues: Tensor, next_values: Tensor, *, discount: float) -> Tensor:
    """r + γ·min over critics of Q(s', a'). Shapes: [B], [B], [E, B] -> [B]."""
    return torch.addcmul(rewards, continues, next_values.amin(dim=0), value=discount)


def critic_loss(values: Tensor, targets: Tensor, row_weights: Tensor) -> Tensor:
    """Equation 5, summed over the critics. The row weights make it `mean_online + mass · mean_offline(w · loss)`.

    Shapes: [E, B], [B], [B] -> [].
    """
    return (row_weights * (values - targets).square()).sum()


def actor_loss(values: Tensor, divergence: Tensor, *, kl_weight: float) -> Tensor:
    """Equation 6, negated: the most cautious critic's value, less the KL term. Shapes: [E, B], [B] -> []."""
    return (kl_weight * divergence - values.amin(dim=0)).mean()


def gaussian_kl(policy: Gaussian, prior: Gaussian) -> Tensor:
    """KL(policy ‖ prior) in closed form. The tanh is a bijection, so it changes nothing. Shapes: [B, A] -> [B]."""
    log_ratio = policy.log_std - prior.log_std
    distance = (policy.mean - prior.mean) / prior.log_std.exp()
    return (((2 * log_ratio).exp() + distance.square() - 1) / 2 - log_ratio).sum(dim=-1)


def mixture_kl(policy: Gaussian, priors: Gaussian, weights: Tensor, sample: Tensor) -> Tensor:
    """A one-sample estimate of KL(policy ‖ Σ wₖ priorₖ). Shapes: [B, A], [K, B, A], [K], [B, A] -> [B]."""
    return policy.log_density(sample) - (priors.log_density(sample) + weights.log()[:, None]).logsumexp(dim=0)


def product_of_experts(priors: Gaussian, weights: Tensor) -> Gaussian:
    """The Gaussian proportional to Π priorₖ^wₖ. Shapes: [K, B, A], [K] -> [B, A]."""
    precisions = weights[:, None, None] * (-2 * priors.log_std).exp()
    precision = precisions.sum(dim=0)
    return Gaussian((precisions * priors.mean).sum(dim=0) / precision, -precision.log() / 2)
