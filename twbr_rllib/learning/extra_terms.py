"""What the rival methods add to equations 5 and 6: an entropy bonus, random critics in the target, and cloning."""

import torch
from torch import Tensor, nn

from twbr_rllib.learning.losses import squashed_log_density
from twbr_rllib.nets.actor_critic import ActorCritic
from twbr_rllib.nets.adam import Adam
from twbr_rllib.nets.gaussian import Gaussian
from twbr_rllib.settings.learning import LearnerSettings


class ExtraTerms(nn.Module):
    """By default it adds nothing. `head` [B, 2A] is the actor's output, and `noise` draws its actions."""

    def __init__(self, networks: ActorCritic, settings: LearnerSettings) -> None:
        super().__init__()
        self.log_growth = nn.Parameter(networks.actor.flat.new_zeros(1))  # of the temperature, since the start
        self.optimiser = Adam(self.log_growth)
        self.shapes_the_actor = settings.entropy.temperature > 0 or settings.cloning_weight > 0
        self._settings, self._critics = settings, networks.critics.members
        self._subset: Tensor | slice = slice(None)

    @property
    def temperature(self) -> Tensor:
        """In scaled rewards."""
        return self._settings.reward_scale * self._settings.entropy.temperature * self.log_growth.detach().exp()

    def draw_critics(self, generator: torch.Generator) -> None:
        if size := self._settings.critic_subset:
            self._subset = torch.randperm(self._critics, generator=generator, device=generator.device)[:size]

    def next_values(self, values: Tensor, head: Tensor, noise: Tensor) -> Tensor:
        """The target critics' values [E, B] that the Bellman target takes its minimum of."""
        entropy = self._settings.entropy
        if entropy.temperature and entropy.in_targets:
            return values[self._subset] - self.temperature * squashed_log_density(Gaussian.from_head(head), noise)
        return values[self._subset]

    def actor_loss(self, head: Tensor, noise: Tensor, values: Tensor, offline_actions: Tensor) -> Tensor:
        """`offline_actions` [N, A] belong to the last N rows. This also leaves the temperature's gradient."""
        settings, policy = self._settings, Gaussian.from_head(head)
        entropy = -squashed_log_density(policy, noise).mean()
        if settings.entropy.target is not None:
            self.log_growth.grad = (entropy.detach() - settings.entropy.target * noise.shape[-1]).reshape(1)
        loss = -self.temperature[0] * entropy
        if settings.cloning_weight and (rows := len(offline_actions)):
            distance = (policy.sample(noise)[-rows:].tanh() - offline_actions).square().mean()
            loss = loss + settings.cloning_weight * values.detach().amin(dim=0).abs().mean() * distance
        return loss

    def tune_temperature(self, step_size: float) -> None:
        if self.log_growth.grad is not None:
            self.optimiser.step(step_size)
