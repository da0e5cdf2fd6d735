"""Behaviour cloning: of the offline data, and of priors that the actor cannot hold exactly."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from twbr_rllib.nets.adam import Adam, annealed, flushing_denormals
from twbr_rllib.nets.backprop import Backprop
from twbr_rllib.nets.gaussian import logit_of_std
from twbr_rllib.nets.mlp import StackedMLP
from twbr_rllib.nets.rows import Scaling
from twbr_rllib.policies.base import Policy

_BATCH_SIZE = 256
_STEP_SIZE = 3e-3


@flushing_denormals()
def clone(
    actor: StackedMLP, observations: Tensor, actions: Tensor, *, noise: float, updates: int, generator: torch.Generator
) -> None:
    """Fit the actor's mean action by least squares, and fix its noise. Shapes, both scaled: [N, O], [N, A]."""
    action_size = actions.shape[1]
    weight, bias = actor.layers()[-1]
    weight[..., action_size:] = 0
    bias[..., action_size:] = logit_of_std(noise)
    backprop, optimiser = Backprop(actor, _BATCH_SIZE), Adam(actor.flat)
    by_head = actions.new_zeros(1, _BATCH_SIZE, 2 * action_size)
    for step_size in annealed(_STEP_SIZE, updates):
        rows = torch.randint(len(actions), (_BATCH_SIZE,), generator=generator, device=generator.device)
        predicted = backprop.forward(observations[rows])[0, :, :action_size].tanh()
        by_head[0, :, :action_size] = (predicted - actions[rows]) * (1 - predicted.square())
        backprop.to_parameters(by_head)
        optimiser.step(step_size)


def actions_of(
    policy: Policy, observations: Tensor, scaling: Scaling, rng: np.random.Generator, starts: Sequence[int] = ()
) -> Tensor:
    """What any policy does in each state. Shapes, both scaled: [N, O] -> [N, A].

    Episodes begin at the rows `starts`. With none, each state is taken as the first of one.
    """
    states = (observations * scaling.observation_std + scaling.observation_mean).cpu().numpy()
    episodes = np.split(states, starts[1:]) if starts else states[:, None]
    actions = [action for episode in episodes for action in map(policy.start_episode(rng), episode)]
    return scaling.to_unit(torch.from_numpy(np.array(actions, dtype=np.float32)).to(observations.device))
