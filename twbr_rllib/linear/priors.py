"""The two priors that are trained on the offline data, and a linear stand-in for any other."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.linear.features import Features, nearest
from twbr_rllib.linear.fitted import fit_critic
from twbr_rllib.linear.policy import LinearPolicy, improved, log_softmax
from twbr_rllib.linear.ridge import Array
from twbr_rllib.linear.rows import FeatureRows, distinct
from twbr_rllib.mismatch.endings import failure_value
from twbr_rllib.policies.base import Policy
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.run import RunSettings

_CLONING_RIDGE = 0.1  # keeps the logits finite where the data never takes an action
_NEWTON_STEPS = 30
_DISTILLED_ROWS = 5000


def clone(features: Features, transitions: Transitions, counts: Array) -> Array:
    """The logits' weights under which the rows' actions are most likely, by Newton's method."""
    choices = features.of_choices(transitions.observations)
    taken = counts @ choices[np.arange(len(choices)), nearest(features.actions, transitions.actions)]
    weights, flat = np.zeros(len(taken)), choices.reshape(-1, len(taken))
    for _ in range(_NEWTON_STEPS):
        chances = np.exp(log_softmax(choices @ weights))
        means = np.einsum("nk,nkd->nd", chances, choices)
        curvature = (flat.T * (chances * counts[:, None]).ravel()) @ flat - (means.T * counts) @ means
        gradient = taken - counts @ means - _CLONING_RIDGE * weights
        step = np.linalg.solve(curvature + _CLONING_RIDGE * np.eye(len(weights)), gradient)
        largest = np.ptp(choices @ step, axis=1).max()
        weights = weights + step / max(1.0, largest / 2)  # a longer step can overshoot
        if largest < 1e-6:
            break
    return weights


def offline_critic(
    rows: FeatureRows, terminations: NDArray[np.bool_], failure_reward: float, settings: RunSettings
) -> Array:
    discount = settings.learner.discount
    endings = failure_value(failure_reward, discount=discount) * terminations.astype(np.float64)
    return fit_critic(rows, discount=discount, ridge=settings.linear.critic_ridge, terminal_values=endings)


def trained_priors(features: Features, cloned: Array, critic: Array, settings: RunSettings) -> dict[str, LinearPolicy]:
    """`offline` is one policy step from `cloned`, on the offline data's own critic."""
    weights = {"cloned": cloned, "offline": improved(cloned, critic, kl_weight=settings.kl.weight)}
    return {name: LinearPolicy(features, one, settings.linear.exploration) for name, one in weights.items()}


def weights_like(policy: Policy, features: Features, offline: Transitions) -> Array:
    """The policy's own weights if it has our features, and else those of a clone of it on the offline states."""
    if isinstance(policy, LinearPolicy) and policy.features.hash == features.hash:
        return policy.weights
    rng = np.random.default_rng(0)
    rows = offline[rng.integers(len(offline), size=_DISTILLED_ROWS)]
    actions: NDArray = np.array([policy.start_episode(rng)(observation) for observation in rows.observations])
    return clone(features, *distinct(replace(rows, actions=actions)))
