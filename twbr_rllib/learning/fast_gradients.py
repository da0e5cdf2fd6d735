"""The gradients of `ReferenceGradients`, derived by hand. No loss is computed, and nothing is read back to the host."""

import torch
from torch import Tensor

from twbr_rllib.learning.anchor import Anchor
from twbr_rllib.learning.losses import bellman_targets
from twbr_rllib.nets.actor_critic import ActorCritic
from twbr_rllib.nets.backprop import Backprop
from twbr_rllib.nets.gaussian import Gaussian, log_std_slope
from twbr_rllib.nets.rows import Rows
from twbr_rllib.settings.learning import LearnerSettings


class FastGradients:
    def __init__(self, networks: ActorCritic, settings: LearnerSettings) -> None:
        self._actor = Backprop(networks.actor, settings.batch_size)
        self._critics = Backprop(networks.critics, settings.batch_size)
        self._target_critics = Backprop(networks.target_critics, settings.batch_size)
        self._settings = settings

    def of_critics(self, batch: Rows, row_weights: Tensor, noise: Tensor) -> None:
        next_observations = batch.next_observations
        next_actions = Gaussian.from_head(self._actor.forward(next_observations)[0]).sample(noise).tanh_()
        next_values = self._target_critics.forward(torch.cat([next_observations, next_actions], dim=1))[..., 0]
        rewards = self._settings.reward_scale * batch.rewards
        targets = bellman_targets(rewards, batch.continues, next_values, discount=self._settings.discount)
        values = self._critics.forward(batch.state_actions)
        self._critics.to_parameters((values[..., 0] - targets).mul_(2 * row_weights)[..., None])

    def of_actor(self, observations: Tensor, anchor: Anchor, kl_weight: float, noise: Tensor) -> None:
        rows, observed = observations.shape
        head = self._actor.forward(observations)
        policy = Gaussian.from_head(head[0])
        offset = policy.log_std.exp().mul_(noise)
        sample = policy.mean + offset
        actions = sample.tanh()

        values = self._critics.forward(torch.cat([observations, actions], dim=1))
        is_lowest = (values == values.amin(dim=0)).to(values.dtype)
        by_actions = self._critics.to_inputs(is_lowest / (-rows * is_lowest.sum(dim=0)), first=observed)
        by_sample = (1 - actions * actions).mul_(by_actions)

        prior = anchor.at(observations)
        if anchor.is_mixture:
            kl_by_mean, kl_by_log_std = _mixture_kl_gradient(prior, anchor.weights, sample, offset)
        else:
            kl_by_mean, kl_by_log_std = _gaussian_kl_gradient(policy, prior)
        by_mean = torch.add(by_sample, kl_by_mean, alpha=kl_weight / rows)
        by_log_std = (by_sample * offset).add_(kl_by_log_std, alpha=kl_weight / rows)
        by_head = torch.cat([by_mean, by_log_std.mul_(log_std_slope(policy.log_std))], dim=1)
        self._actor.to_parameters(by_head[None])


def _gaussian_kl_gradient(policy: Gaussian, prior: Gaussian) -> tuple[Tensor, Tensor]:
    """By μ: (μ - μ₀) / σ₀². By log σ: σ² / σ₀² - 1."""
    precision = (-2 * prior.log_std).exp_()
    return (policy.mean - prior.mean).mul_(precision), (2 * policy.log_std).exp_().mul_(precision).sub_(1)


def _mixture_kl_gradient(priors: Gaussian, weights: Tensor, sample: Tensor, offset: Tensor) -> tuple[Tensor, Tensor]:
    """Each component pulls the sample in proportion to its responsibility for it. The entropy adds -1 by log σ."""
    responsibilities = (priors.log_density(sample) + weights.log()[:, None]).softmax(dim=0)
    by_sample = (responsibilities[..., None] * (sample - priors.mean) * (-2 * priors.log_std).exp()).sum(dim=0)
    return by_sample, by_sample * offset - 1
