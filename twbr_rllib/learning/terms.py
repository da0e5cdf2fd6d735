"""A term that `learner.loss_term` adds to the critics' or the actor's loss. docs/loss-terms.md has an example.

The term is differentiated by autograd, and its gradient is added to that of equation 5 or 6, however that was computed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from twbr_rllib.errors import InputError
from twbr_rllib.nets.backprop import Adam
from twbr_rllib.nets.networks import ActorCritic, Gaussian
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.settings.learning import LearnerSettings, LossTermSettings
from twbr_rllib.settings.plugins import build_plugin

HOOKS = ("adjust", "critic_loss", "actor_loss")


@dataclass
class Update:
    """What a term sees of one update. Observations are standardised, and actions lie in [-1, 1]."""

    number: int  # of the updates before this one
    batch: PackedRows
    offline: slice  # of the batch, whose last rows they are
    row_weights: Tensor  # [B], each row's weight in equation 5
    networks: ActorCritic
    settings: LearnerSettings
    generator: torch.Generator  # saved in checkpoints, unlike torch's global one
    _targets: Callable[[], Tensor]

    @property
    def online(self) -> slice:
        return slice(self.offline.start)

    @cached_property
    def is_offline(self) -> Tensor:
        return torch.arange(len(self.batch), device=self.generator.device) >= self.offline.start

    @cached_property
    def targets(self) -> Tensor:
        """The Bellman targets [B] of equation 5, in scaled rewards."""
        return self._targets()

    def q_values(self, observations: Tensor, actions: Tensor) -> Tensor:
        """Each critic's value, in scaled rewards. Shapes: [N, O], [N, A] -> [E, N]."""
        return self.networks.critics(torch.cat([observations, actions], dim=-1))[..., 0]

    def policy(self, observations: Tensor) -> Gaussian:
        """The actor's distribution, before the tanh."""
        return Gaussian.from_head(self.networks.actor(observations)[0])

    def sample_actions(self, observations: Tensor) -> Tensor:
        """From the actor, reparameterised. Shapes: [N, O] -> [N, A]."""
        policy = self.policy(observations)
        noise = torch.randn(policy.mean.shape, generator=self.generator, device=self.generator.device)
        return policy.sample(noise).tanh()


class LossTerm(nn.Module):
    """Wraps the user's object. If that is a module, it is saved with the learner and its parameters are trained too."""

    def __init__(self, choice: LossTermSettings, networks: ActorCritic, seed: int) -> None:
        super().__init__()
        self._name = choice.type
        with torch.random.fork_rng(devices=[]):  # torch's layers draw their first weights from the global generator
            torch.default_generator.manual_seed(seed)
            self.term = build_loss_term(choice)
            if hasattr(self.term, "setup"):
                self.term.setup(networks.system)
        self.to(networks.actor.flat.device)
        self._own = [parameter for parameter in self.parameters() if parameter.requires_grad]
        for parameter in self._own:
            parameter.data = parameter.data.contiguous()  # as the optimiser's kernel needs it
        self.optimisers = nn.ModuleList(map(Adam, self._own))

    def adjust(self, update: Update) -> None:
        if hasattr(self.term, "adjust"):
            update.row_weights = update.row_weights.clone()  # all updates share the original
            with torch.no_grad():
                self.term.adjust(update)
            vars(update).pop("targets", None)  # any that it read are from before the change

    def add_to_critics(self, update: Update) -> None:
        self._add("critic_loss", update, update.networks.critics.flat, update.settings.critic_step_size)

    def add_to_actor(self, update: Update) -> None:
        self._add("actor_loss", update, update.networks.actor.flat, update.settings.actor_step_size)

    def _add(self, method: str, update: Update, flat: Tensor, step_size: float) -> None:
        if not hasattr(self.term, method):
            return
        loss = getattr(self.term, method)(update)
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            given = f"a tensor of shape {list(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
            raise InputError(f"`{method}` of {self._name} gave {given}. Return a tensor that holds one number.")
        if not loss.requires_grad:  # as for a batch with no offline rows
            return
        self.zero_grad()
        loss.backward(inputs=[flat, *self._own])
        for parameter, optimiser in zip(self._own, self.optimisers, strict=True):
            if parameter.grad is not None:
                optimiser.step(step_size)  # type: ignore[operator]


def build_loss_term(choice: LossTermSettings) -> Any:
    term = build_plugin(choice.type, choice.options)
    if not any(callable(getattr(term, method, None)) for method in HOOKS):
        raise InputError(
            f"{choice.type} has no method `adjust`, `critic_loss` or `actor_loss`. See docs/loss-terms.md."
        )
    return term
