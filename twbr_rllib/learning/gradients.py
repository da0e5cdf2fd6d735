"""The gradients of an update, by plain autograd. This is the definition that the fast path is tested against."""

from typing import Protocol

import torch
from torch import Tensor

from twbr_rllib.learning.anchor import Anchor
from twbr_rllib.learning.extra_terms import ExtraTerms
from twbr_rllib.learning.losses import actor_loss, bellman_targets, critic_loss
from twbr_rllib.nets.actor_critic import ActorCritic
from twbr_rllib.nets.gaussian import Gaussian
from twbr_rllib.nets.mlp import StackedMLP
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.settings.learning import LearnerSettings


class Gradients(Protocol):
    """Each method overwrites one network's `.grad`. `noise` [B, A] is standard normal, and draws the actions."""

    extra: ExtraTerms

    def of_critics(self, batch: PackedRows, row_weights: Tensor, noise: Tensor) -> None: ...

    def of_actor(
        self, batch: PackedRows, offline_rows: int, anchor: Anchor, prior_head: Tensor, kl_weight: float, noise: Tensor
    ) -> None:
        """The batch ends in its offline rows. `prior_head` [B, 2A] is the anchor's first actor's output there."""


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
        followed = values.mean(dim=0, keepdim=True) if self._settings.critic_subset else values
        loss = actor_loss(followed, divergence, kl_weight=kl_weight)
        if self.extra.shapes_the_actor:
            head, offline = self._networks.actor(batch.observations)[0], batch[len(batch) - offline_rows :]
            loss = loss + self.extra.actor_loss(head, noise, values, offline.actions)
        _differentiate(loss, self._networks.actor)

    def values_and_targets(self, batch: PackedRows, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Q(s, a) [E, B], and its Bellman target [B]."""
        networks, settings = self._networks, self._settings
        with torch.no_grad():
            head = networks.actor(batch.next_observations)[0]
            next_actions = Gaussian.from_head(head).sample(noise).tanh()
            next_values = networks.target_critics(torch.cat([batch.next_observations, next_actions], dim=1))[..., 0]
            rewards, next_values = (
                settings.reward_scale * batch.rewards,
                self.extra.next_values(next_values, head, noise),
            )
            targets = bellman_targets(rewards, batch.continues, next_values, discount=settings.discount)
        return networks.critics(batch.state_actions)[..., 0], targets

    def values_and_divergence(self, observations: Tensor, anchor: Anchor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The value of the actor's own action [E, B], and its KL divergence from the anchor [B]."""
        policy = Gaussian.from_head(self._networks.actor(observations)[0])
        sample = policy.sample(noise)
        values = self._networks.critics(torch.cat([observations, sample.tanh()], dim=1))[..., 0]
        return values, anchor.divergence(policy, anchor.at(observations), sample)


def _differentiate(loss: Tensor, network: StackedMLP) -> None:
    if network.flat.grad is not None:
        network.flat.grad.zero_()
    loss.backward(inputs=[network.flat])
