"""The gradients of equations 5 and 6, derived by hand. This is the code that trains, unless `learner.step` is changed.

It computes no loss, and reads nothing back to the host. `ReferenceGradients` gets the same gradients by autograd from
the equations in losses.py, and `test_the_fast_step_has_the_reference_gradients` in tests/learning/test_update.py
holds the two equal.
"""

from functools import partial

import torch
from torch import Tensor

from twbr_rllib.learning.gradients import Anchor, ReferenceGradients
from twbr_rllib.nets.backprop import Backprop
from twbr_rllib.nets.kernels import Step, bind, in_turn
from twbr_rllib.nets.networks import ActorCritic
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.settings.learning import LearnerSettings


class FastGradients:
    def __init__(self, networks: ActorCritic, settings: LearnerSettings) -> None:
        self._settings = settings
        self._reference = ReferenceGradients(networks, settings)
        self.extra = self._reference.extra
        rows = settings.batch_size
        actor, critics, targets = (
            Backprop(network, rows) for network in (networks.actor, networks.critics, networks.target_critics)
        )

        # The kernels write each result where the next network reads it.
        sizes = [networks.system.observation_size, networks.system.action_size]
        (observations, actions), (next_observations, next_actions) = (
            network.inputs.split(sizes, dim=-1) for network in (critics, targets)
        )
        self._rows = actions.new_zeros(1, rows, 2 * sizes[0] + sizes[1] + 2)
        batch = PackedRows(self._rows, sizes[0])
        self._noise, by_actions = actions.new_zeros(actions.shape), actions.new_zeros(actions.shape)
        self._prior_head, terms = torch.zeros_like(actor.outputs), actions.new_zeros(1, 1, 3)
        self._kl_weight, self._log_noise_scale, self._entropy_weight = terms.unbind(dim=-1)
        self._row_weights, self._cloning_weights, self._log_densities = actions.new_zeros(3, 1, rows, 1)
        self._actor_terms: tuple[float, float, int] | None = None

        factors = actions.new_tensor([[[settings.reward_scale, settings.discount, 0.0]]])
        self._temperature, entropy = factors[..., 2], settings.entropy
        find_log_densities = bind("log_density", actor.outputs, self._noise, self._log_densities)
        backed_up = targets.outputs[: settings.critic_subset]
        td_terms = (self._rows[..., -2:], backed_up, self._log_densities, critics.outputs, self._row_weights, factors)
        self._back_to_critics = in_turn(
            bind("copy", batch.next_observations, actor.inputs),
            bind("copy", batch.next_observations, next_observations),
            actor.forward_pass,
            bind("squashed_sample", actor.outputs, self._noise, next_actions),
            *_when(entropy.temperature and entropy.in_targets, find_log_densities),
            targets.forward_pass,
            *_when(settings.critic_subset, lambda: backed_up.copy_(targets.outputs[self.extra.subset])),
            bind("copy", batch.state_actions, critics.inputs),
            critics.forward_pass,
            bind("td_backward", *td_terms, critics.output_gradient),
            critics.backward_pass,
        )
        cloning = (actions, batch.actions, critics.outputs, self._cloning_weights)
        sampling = (actor.outputs, self._noise, actions, by_actions)
        self._back_to_actor = in_turn(
            bind("copy", batch.observations, actor.inputs),
            bind("copy", batch.observations, observations),
            actor.forward_pass,
            bind("squashed_sample", actor.outputs, self._noise, actions),
            *_when(entropy.target is not None, find_log_densities, self._show_entropy),
            critics.forward_pass,
            partial(critics.output_gradient.fill_, -1 / critics.outputs.numel())
            if settings.follows_the_mean
            else bind("lowest_backward", critics.outputs, critics.output_gradient),
            critics.bind_to_inputs(by_actions),
            *_when(settings.cloning_weight, bind("cloning_backward", *cloning, by_actions)),
            bind("squashed_sample_backward", *sampling, self._prior_head, terms, actor.output_gradient),
            actor.backward_pass,
        )
        self._row_weights = self._row_weights.view(-1)
        self._read_temperature()

    def targets(self, batch: PackedRows, noise: Tensor) -> Tensor:
        return self._reference.targets(batch, noise)

    def of_critics(self, batch: PackedRows, row_weights: Tensor, noise: Tensor) -> None:
        self._rows.copy_(batch.packed)
        self._noise.copy_(noise)
        self._row_weights.copy_(row_weights)
        if self._settings.entropy.target is not None:
            self._read_temperature()
        self._back_to_critics()

    def of_actor(
        self, batch: PackedRows, offline_rows: int, anchor: Anchor, prior_head: Tensor, kl_weight: float, noise: Tensor
    ) -> None:
        if len(anchor.actors) > 1:  # soft priors are too rare to earn kernels of their own
            self._reference.of_actor(batch, offline_rows, anchor, prior_head, kl_weight, noise)
            return
        self._rows.copy_(batch.packed)
        self._noise.copy_(noise)
        self._prior_head.copy_(prior_head)
        if self._actor_terms != (terms := (kl_weight, anchor.log_noise_scale, offline_rows)):
            self._set_actor_terms(*terms)
        self._back_to_actor()

    def _set_actor_terms(self, kl_weight: float, log_noise_scale: float, offline_rows: int) -> None:
        self._actor_terms, settings = (kl_weight, log_noise_scale, offline_rows), self._settings
        self._kl_weight.fill_(kl_weight / settings.batch_size)
        self._log_noise_scale.fill_(log_noise_scale)
        offline = self._cloning_weights.zero_()[:, settings.batch_size - offline_rows :]
        offline.fill_(settings.cloning_weight / max(offline_rows, 1) / self._noise.shape[-1])

    def _read_temperature(self) -> None:
        temperature = self.extra.temperature
        self._temperature.copy_(temperature * self._settings.entropy.in_targets)
        self._entropy_weight.copy_(temperature / self._settings.batch_size)

    def _show_entropy(self) -> None:
        self.extra.see_entropy(-self._log_densities.mean() / self._noise.shape[-1])


def _when(condition: object, *steps: Step) -> tuple[Step, ...]:
    return steps if condition else ()
