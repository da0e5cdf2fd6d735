"""Between a live actor and a frozen `GaussianPolicy`."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from twbr_rllib.nets.actor_critic import ActorCritic
from twbr_rllib.nets.gaussian import LOG_STD_RANGE
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.gaussian import GaussianPolicy


def snapshot(networks: ActorCritic) -> GaussianPolicy:
    layers, scaling = networks.actor.layers(), networks.scaling
    return GaussianPolicy(
        weights=tuple(_frozen(weight[0]) for weight, _ in layers),
        biases=tuple(_frozen(bias[0, 0]) for _, bias in layers),
        observation_mean=_frozen(scaling.observation_mean),
        observation_std=_frozen(scaling.observation_std),
        action_low=_frozen(scaling.action_low),
        action_high=_frozen(scaling.action_high),
        log_std_range=LOG_STD_RANGE,
    )


def can_hold(networks: ActorCritic, policy: Policy) -> bool:
    """Whether the actor can act exactly as `policy` does."""
    return (
        isinstance(policy, GaussianPolicy)
        and [weight.shape for weight in policy.weights] == list(pairwise(networks.actor.sizes))
        and tuple(policy.log_std_range) == LOG_STD_RANGE
        and np.array_equal(policy.action_low, _frozen(networks.scaling.action_low))
        and np.array_equal(policy.action_high, _frozen(networks.scaling.action_high))
    )


def load_policy_into(networks: ActorCritic, policy: GaussianPolicy) -> None:
    """Make the actor act as `policy` does. The networks keep their scaling, which the critics depend on."""
    mean, std = _frozen(networks.scaling.observation_mean), _frozen(networks.scaling.observation_std)
    weights, biases = list(policy.weights), list(policy.biases)
    # The first layer absorbs the difference between the two standardisations.
    biases[0] = biases[0] + ((mean - policy.observation_mean) / policy.observation_std) @ weights[0]
    weights[0] = weights[0] * (std / policy.observation_std)[:, None]
    layers = networks.actor.layers()
    for (weight, bias), new_weight, new_bias in zip(layers, weights, biases, strict=True):
        weight.copy_(torch.tensor(new_weight))
        bias.copy_(torch.tensor(new_bias))


def _frozen(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()
