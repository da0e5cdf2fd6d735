"""The gradients of equations 5 and 6, derived by hand. This is the code that trains, unless `learner.step` is changed.

It computes no loss, and reads nothing back to the host. `ReferenceGradients` gets the same gradients by autograd from
the equations in losses.py, and `test_the_fast_step_has_the_reference_gradients` in tests/learning/test_update.py
holds the two equal.
"""

from functools import partial

import torch
from torch import Tensor

from twbr_rllib.learning.gradients import Anchor, ReferenceGradients
from twbr_rllib.nets.backprop import Backprop, in_turn
from twbr_rllib.nets.kernels import bind
from twbr_rllib.nets.networks import ActorCritic
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.settings.learning import LearnerSettings


class FastGradients:
    def __init__(self, networks: ActorCritic, settings: LearnerSettings) -> None:
        self._settings = settings
        self._reference = ReferenceGradients(networks, settings)
        self.extra = self._reference.extra
        self._actor = actor = Backprop(networks.actor, settings.batch_size)
        self._critics = Backprop(networks.critics, settings.batch_size)
        self._targets = Backprop(networks.target_critics, settings.batch_size)

        # The kernels write each result where the next network reads it.
        critics, targets, rows = self._critics, self._targets, settings.batch_size
        sizes = [networks.system.observation_size, networks.system.action_size]
        (observations, actions), (next_observations, next_actions) = (
            network.inputs.split(sizes, dim=-1) for network in (critics, targets)
        )
        self._rows = actions.new_zeros(1, rows, 2 * sizes[0] + sizes[1] + 2)
        batch = PackedRows(self._rows, sizes[0])
        self._noise, by_actions = actions.new_zeros(actions.shape), actions.new_zeros(actions.shape)
        self._prior_head, self._kl_terms = torch.zeros_like(actor.outputs), actions.new_zeros(1, 1, 2)
        self._kl_weight, self._log_noise_scale = self._kl_terms.unbind(dim=-1)
        self._row_weights = actions.new_zeros(1, rows, 1)
        self._next_values, self._values = targets.outputs[..., 0], critics.outputs[..., 0]
        self._by_values, self._head = critics.output_gradient[..., 0], actor.outputs[0]

        self._find_next_values = in_turn(
            bind("copy", batch.next_observations, actor.inputs),
            bind("copy", batch.next_observations, next_observations),
            actor.forward,
            bind("squashed_sample", actor.outputs, self._noise, next_actions),
            targets.forward,
        )
        factors = actions.new_tensor([[[settings.reward_scale, settings.discount]]])
        backed_up = targets.outputs[: settings.critic_subset]
        self._backed_up = backed_up[..., 0]
        td_terms = (self._rows[..., -2:], backed_up, critics.outputs, self._row_weights, factors)
        self._back_to_critics = in_turn(
            bind("copy", batch.state_actions, critics.inputs),
            critics.forward,
            bind("td_backward", *td_terms, critics.output_gradient),
            critics.to_parameters,
        )
        sampling = (actor.outputs, self._noise, actions, by_actions)
        self._back_to_head = in_turn(
            bind("copy", batch.observations, actor.inputs),
            bind("copy", batch.observations, observations),
            actor.forward,
            bind("squashed_sample", actor.outputs, self._noise, actions),
            critics.forward,
            partial(self._by_values.fill_, -1 / self._values.numel())
            if settings.critic_subset
            else bind("lowest_backward", critics.outputs, critics.output_gradient),
            critics.bind_to_inputs(by_actions),
            bind("squashed_sample_backward", *sampling, self._prior_head, self._kl_terms, actor.output_gradient),
        )

    def targets(self, batch: PackedRows, noise: Tensor) -> Tensor:
        return self._reference.targets(batch, noise)

    def of_critics(self, batch: PackedRows, row_weights: Tensor, noise: Tensor) -> None:
        self._rows.copy_(batch.packed)
        self._noise.copy_(noise)
        self._row_weights.view(-1).copy_(row_weights)
        self._find_next_values()
        if self.extra.shapes_the_targets:
            self._backed_up.copy_(self.extra.next_values(self._next_values, self._head, noise))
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
        self._kl_weight.fill_(kl_weight / self._settings.batch_size)
        self._log_noise_scale.fill_(anchor.log_noise_scale)
        self._back_to_head()
        if self.extra.shapes_the_actor:  # autograd is cheap here, since it stops at the head
            head, offline = self._head.detach().requires_grad_(), batch[len(batch) - offline_rows :]
            loss = self.extra.actor_loss(head, noise, self._values, offline.actions)
            self._actor.output_gradient[0].add_(*torch.autograd.grad(loss, head))
        self._actor.to_parameters()
