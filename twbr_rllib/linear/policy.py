"""A softmax policy over linear logits, and its KL-regularised improvement (equation 6)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.linear.features import Features
from twbr_rllib.linear.ridge import Array
from twbr_rllib.policies.base import Act
from twbr_rllib.settings.paths import content_key

_SMALLEST_KL_WEIGHT = 1e-9  # stands for 0, where the step is greedy


@dataclass(frozen=True, eq=False)
class LinearPolicy:
    features: Features
    weights: Array  # [d]
    exploration: float = 0.0  # the chance of a uniformly random action

    @cached_property
    def hash(self) -> str:
        return content_key(self.features.hash, self.weights.tolist(), self.exploration)

    def probabilities(self, choices: Array) -> Array:
        """From each action's features. Shapes: [..., K, d] -> [..., K]."""
        chosen = np.exp(log_softmax(choices @ self.weights))
        return (1 - self.exploration) * chosen + self.exploration / chosen.shape[-1]

    def start_episode(self, rng: np.random.Generator) -> Act:
        actions = self.features.actions.astype(np.float32)

        def act(observation: NDArray[np.float32]) -> NDArray[np.float32]:
            [chances] = self.probabilities(self.features.of_choices(observation[None]))
            return actions[chances[:-1].cumsum().searchsorted(rng.random(), side="right")]

        return act


def log_softmax(logits: Array) -> Array:
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def improved(anchor: Array, critic: Array, *, kl_weight: float) -> Array:
    """Equation 6 is solved exactly by the anchor's policy times exp(Q / kl_weight), whose logits are linear again."""
    return anchor + critic / max(kl_weight, _SMALLEST_KL_WEIGHT)
