"""The gradients of equations 5 and 6 by plain autograd: the definition that fast_gradients.py is tested against."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor, nn

from twbr_rllib.learning.losses import (
    actor_loss,
    bellman_targets,
    critic_loss,
    gaussian_kl,
    mixture_kl,
    product_of_experts,
)
from twbr_rllib.nets.backprop import Adam
from twbr_rllib.nets.networks import ActorCritic, Gaussian, StackedMLP
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.records.messages import Blend
from twbr_rllib.settings.learning import LearnerSettings


class ReferenceGradients:
    def __init__(self, networks: ActorCritic, settings: LearnerSettings) -> None:
        self.extra = ExtraTerms(networks, settings)
        self._networks = networks
        self._settings = settings

    def of_critics(self, batch: PackedRows, row_weights: Tensor, noise: Tensor) -> None:
        _differentiate(critic_loss(*self.values_and_targets(batch, noise), row_weights), self._networks.critics)

    def of_actor(
        self, batch: PackedRows, offline_rows: int, anchor: Anchor, prior_head: Tensor, kl_weight: float, noise: Tensor
    ) -> None:
        values, divergence = self.values_and_divergence(batch.observations, anchor, noise)
        followed = values.mean(dim=0, keepdim=True) if self._settings.follows_the_mean else values
        loss = actor_loss(followed, divergence, kl_weight=kl_weight)
        if self.extra.shapes_the_actor:
            head, offline = self._networks.actor(batch.observations)[0], batch[len(batch) - offline_rows :]
            loss = loss + self.extra.actor_loss(head, noise, values, offline.actions)
        _differentiate(loss, self._networks.actor)

    def values_and_targets(self, batch: PackedRows, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Q(s, a) [E, B], and its Bellman target [B]."""
        return self._networks.critics(batch.state_actions)[..., 0], self.targets(batch, noise)

    @torch.no_grad()
    def targets(self, batch: PackedRows, noise: Tensor) -> Tensor:
        networks, settings = self._networks, self._settings
        head = networks.actor(batch.next_observations)[0]
        next_actions = Gaussian.from_head(head).sample(noise).tanh()
        next_values = networks.target_critics(torch.cat([batch.next_observations, next_actions], dim=1))[..., 0]
        rewards, next_values = settings.reward_scale * batch.rewards, self.extra.next_values(next_values, head, noise)
        return bellman_targets(rewards, batch.continues, next_values, discount=settings.discount)

    def values_and_divergence(self, observations: Tensor, anchor: Anchor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The value of the actor's own action [E, B], and its KL divergence from the anchor [B]."""
        policy = Gaussian.from_head(self._networks.actor(observations)[0])
        sample = policy.sample(noise)
        values = self._networks.critics(torch.cat([observations, sample.tanh()], dim=1))[..., 0]
        return values, anchor.divergence(policy, anchor.at(observations), sample)


class Gradients(Protocol):
    """Each method overwrites one network's `.grad`. `noise` [B, A] is standard normal, and draws the actions."""

    extra: ExtraTerms

    def targets(self, batch: PackedRows, noise: Tensor) -> Tensor: ...

    def of_critics(self, batch: PackedRows, row_weights: Tensor, noise: Tensor) -> None: ...

    def of_actor(
        self, batch: PackedRows, offline_rows: int, anchor: Anchor, prior_head: Tensor, kl_weight: float, noise: Tensor
    ) -> None:
        """The batch ends in its offline rows. `prior_head` [B, 2A] is the anchor's first actor's output there."""


class Anchor:
    """The prior that the KL term pulls toward: one frozen actor, or a mixture or product of several."""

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


class ExtraTerms(nn.Module):
    """What the baselines add to equations 5 and 6: an entropy bonus, random critics in the target, and cloning.

    By default it adds nothing. `head` [B, 2A] is the actor's output, and `noise` draws its actions.
    """

    def __init__(self, networks: ActorCritic, settings: LearnerSettings) -> None:
        super().__init__()
        self.log_growth = nn.Parameter(networks.actor.flat.new_zeros(1))  # of the temperature, since the start
        self.optimiser = Adam(self.log_growth)
        self.shapes_the_actor = settings.entropy.temperature > 0 or settings.cloning_weight > 0
        self.subset: Tensor | slice = slice(None)  # of the critics, for this update's targets
        self._settings, self._critics = settings, networks.critics.members
        self._action_size = networks.system.action_size

    @property
    def temperature(self) -> Tensor:
        """In scaled rewards."""
        return self._settings.reward_scale * self._settings.entropy.temperature * self.log_growth.detach().exp()

    def draw_critics(self, generator: torch.Generator) -> None:
        if size := self._settings.critic_subset:
            self.subset = torch.randperm(self._critics, generator=generator, device=generator.device)[:size]

    def next_values(self, values: Tensor, head: Tensor, noise: Tensor) -> Tensor:
        """The target critics' values [E, B] that the Bellman target takes its minimum of."""
        entropy = self._settings.entropy
        if entropy.temperature and entropy.in_targets:
            return values[self.subset] - self.temperature * Gaussian.from_head(head).squashed_log_density(noise)
        return values[self.subset]

    def actor_loss(self, head: Tensor, noise: Tensor, values: Tensor, offline_actions: Tensor) -> Tensor:
        """`offline_actions` [N, A] belong to the last N rows. This also leaves the temperature's gradient."""
        settings, policy = self._settings, Gaussian.from_head(head)
        entropy = -policy.squashed_log_density(noise).mean()
        self.see_entropy(entropy.detach() / noise.shape[-1])
        loss = -self.temperature[0] * entropy
        if settings.cloning_weight and (rows := len(offline_actions)):
            distance = (policy.sample(noise)[-rows:].tanh() - offline_actions).square().mean()
            loss = loss + settings.cloning_weight * values.detach().amin(dim=0).abs().mean() * distance
        return loss

    def see_entropy(self, for_each_action: Tensor) -> None:
        if (target := self._settings.entropy.target) is not None:
            self.log_growth.grad = (self._action_size * (for_each_action - target)).reshape(1)

    def tune_temperature(self, step_size: float) -> None:
        if self.log_growth.grad is not None:
            self.optimiser.step(step_size)


def _differentiate(loss: Tensor, network: StackedMLP) -> None:
    if network.flat.grad is not None:
        network.flat.grad.zero_()
    loss.backward(inputs=[network.flat])
