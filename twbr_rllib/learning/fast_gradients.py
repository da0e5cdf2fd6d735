"""The gradients of equations 5 and 6, derived by hand. This is the code that trains, unless `learner.step` is changed.

It computes no loss, and reads nothing back to the host. `ReferenceGradients` gets the same gradients by autograd from
the equations in losses.py, and `test_the_fast_step_has_the_reference_gradients` in tests/learning/test_update.py
holds the two equal.
"""

import torch
from torch import Tensor

from twbr_rllib.learning.gradients import Anchor, ReferenceGradients
from twbr_rllib.learning.losses import bellman_targets
from twbr_rllib.nets.backprop import Backprop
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
        sizes = [networks.system.observation_size, networks.system.action_size]
        self._observations, actions = self._critics.inputs.split(sizes, dim=-1)
        self._next_observations, next_actions = self._targets.inputs.split(sizes, dim=-1)
        self._noise, by_actions = actions.new_zeros(actions.shape), actions.new_zeros(actions.shape)
        self._prior_head, self._kl_terms = torch.zeros_like(actor.outputs), actions.new_zeros(1, 1, 2)
        self._kl_weight, self._log_noise_scale = self._kl_terms.unbind(dim=-1)
        self._sample_next_actions = bind("squashed_sample", actor.outputs, self._noise, next_actions)
        self._sample_actions = bind("squashed_sample", actor.outputs, self._noise, actions)
        self._back_to_actions = self._critics.bind_to_inputs(by_actions)
        sampling = (actor.outputs, self._noise, actions, by_actions)
        self._back_to_head = bind(
            "squashed_sample_backward", *sampling, self._prior_head, self._kl_terms, actor.output_gradient
        )
        self._next_values, self._values = self._targets.outputs[..., 0], self._critics.outputs[..., 0]
        self._by_values, self._head = self._critics.output_gradient[..., 0], actor.outputs[0]

    def targets(self, batch: PackedRows, noise: Tensor) -> Tensor:
        return self._reference.targets(batch, noise)

    def of_critics(self, batch: PackedRows, row_weights: Tensor, noise: Tensor) -> None:
        self._actor.forward(self._next_observations.copy_(batch.next_observations))
        self._noise.copy_(noise)
        self._sample_next_actions()
        self._targets.forward()
        rewards = self._settings.reward_scale * batch.rewards
        next_values = self.extra.next_values(self._next_values, self._head, noise)
        targets = bellman_targets(rewards, batch.continues, next_values, discount=self._settings.discount)

        self._critics.forward(batch.state_actions)
        torch.sub(self._values, targets, out=self._by_values).mul_(2 * row_weights)
        self._critics.to_parameters()

    def of_actor(
        self, batch: PackedRows, offline_rows: int, anchor: Anchor, prior_head: Tensor, kl_weight: float, noise: Tensor
    ) -> None:
        if len(anchor.actors) > 1:  # soft priors are too rare to earn kernels of their own
            self._reference.of_actor(batch, offline_rows, anchor, prior_head, kl_weight, noise)
            return
        self._actor.forward(self._observations.copy_(batch.observations))
        self._noise.copy_(noise)
        self._sample_actions()
        self._critics.forward()
        if self._settings.critic_subset:
            self._by_values.fill_(-1 / self._values.numel())
        else:
            is_lowest = torch.eq(self._values, self._values.amin(dim=0), out=self._by_values)
            is_lowest.div_(-len(noise) * is_lowest.sum(dim=0))
        self._back_to_actions()

        self._prior_head.copy_(prior_head)
        self._kl_weight.fill_(kl_weight / len(noise))
        self._log_noise_scale.fill_(anchor.log_noise_scale)
        self._back_to_head()
        if self.extra.shapes_the_actor:  # autograd is cheap here, since it stops at the head
            head, offline = self._head.detach().requires_grad_(), batch[len(batch) - offline_rows :]
            loss = self.extra.actor_loss(head, noise, self._values, offline.actions)
            self._actor.output_gradient[0].add_(*torch.autograd.grad(loss, head))
        self._actor.to_parameters()
