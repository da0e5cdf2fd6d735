"""The prior that the actor's KL term pulls toward."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from twbr_rllib.learning.losses import gaussian_kl, mixture_kl, product_of_experts
from twbr_rllib.nets.gaussian import Gaussian
from twbr_rllib.nets.mlp import StackedMLP
from twbr_rllib.records.learning import Blend


class Anchor:
    """One frozen actor, or several, blended as a mixture or as a product of experts."""

    def __init__(
        self,
        actors: Sequence[StackedMLP],
        weights: Sequence[float] = (1.0,),
        *,
        blend: Blend = "mixture",
        noise_scale: float = 1.0,
    ) -> None:
        self.actors = actors
        self.log_noise_scale = math.log(noise_scale)
        self.weights = torch.tensor(weights, device=actors[0].flat.device)
        self.is_mixture = len(actors) > 1 and blend == "mixture"

    @torch.no_grad()
    def at(self, observations: Tensor) -> Gaussian:
        """Shapes: [B, O] -> [B, A], or a mixture's components [K, B, A]."""
        heads = [actor(observations) for actor in self.actors]
        mean, log_std = Gaussian.from_head(heads[0][0] if len(heads) == 1 else torch.cat(heads))
        priors = Gaussian(mean, log_std + self.log_noise_scale)
        return priors if len(heads) == 1 or self.is_mixture else product_of_experts(priors, self.weights)

    def divergence(self, policy: Gaussian, prior: Gaussian, sample: Tensor) -> Tensor:
        """KL(policy ‖ anchor) for each row, where `prior` is `at(observations)` and `sample` is from the policy."""
        return mixture_kl(policy, prior, self.weights, sample) if self.is_mixture else gaussian_kl(policy, prior)
