"""Our own policy: a ReLU network with a tanh-squashed Gaussian head, run in numpy."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.policies.base import Act

Array = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class GaussianPolicy:
    """The last layer gives 2A numbers: the mean before the tanh, then a logit that places log σ in `log_std_range`."""

    weights: tuple[Array, ...]  # [inputs, outputs] a layer
    biases: tuple[Array, ...]
    observation_mean: Array
    observation_std: Array
    action_low: Array
    action_high: Array
    log_std_range: tuple[float, float]
    deterministic: bool = False

    @cached_property
    def hash(self) -> str:
        digest = hashlib.sha256(repr((self.log_std_range, self.deterministic)).encode())
        scaling = (self.observation_mean, self.observation_std, self.action_low, self.action_high)
        for array in (*self.weights, *self.biases, *scaling):
            digest.update(array.tobytes())
        return digest.hexdigest()[:16]

    @property
    def observation_size(self) -> int:
        return len(self.observation_mean)

    def act(self, observations: Array, rng: np.random.Generator) -> Array:
        """Shapes: [..., O] -> [..., A]."""
        hidden = (observations - self.observation_mean) / self.observation_std
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            hidden = np.maximum(hidden @ weight + bias, 0)
        head = hidden @ self.weights[-1] + self.biases[-1]
        size = len(self.action_low)
        before_tanh = head[..., :size]
        if not self.deterministic:
            low, high = self.log_std_range
            # The sigmoid, written with tanh so that it cannot overflow.
            std = np.exp(low + (high - low) / 2 * (1 + np.tanh(head[..., size:] / 2)))
            before_tanh = before_tanh + std * rng.standard_normal(std.shape, dtype=np.float32)
        return self.action_low + (self.action_high - self.action_low) / 2 * (1 + np.tanh(before_tanh))

    def start_episode(self, rng: np.random.Generator) -> Act:
        return lambda observation: self.act(observation, rng)
