"""What a residual policy is made of. `residual_graph.py` turns that into ONNX, and `residual.py` plays it."""

from dataclasses import dataclass

import numpy as np

from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.gaussian import Array, GaussianPolicy
from twbr_rllib.policies.limits import Limits

NOISE_LIMIT = 2.5  # standard deviations, so that a trial's largest departure from the prior is known beforehand


@dataclass(frozen=True, eq=False)
class Shield:
    """A ReLU network on the correction's standardised inputs, with 1 + A outputs for each check of a limit.

    They are how far past the limit the system could go under the prior, and what each action adds to that.
    """

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    direct: Array  # a linear path from the inputs to the outputs, beside the layers


@dataclass(frozen=True, eq=False)
class ResidualParts:
    prior: Policy
    observation_size: int
    action_low: Array
    action_high: Array
    limits: Limits
    correction: GaussianPolicy | None = None  # of the observation, the command and, under a limit, the last action
    shield: Shield | None = None
    noise: Array | None = None  # [A]; the standard deviation of what is added to the correction
    smoothness: float = 0.0  # that noise's correlation from one step to the next
    max_offset: Array | None = None  # [A]; of the correction and its noise together

    @property
    def changes_commands(self) -> bool:
        return self.correction is not None or self.limits.action_change is not None

    @property
    def farthest(self) -> Array:
        """The most that the correction and its noise can add to the prior's command. Shape [A]."""
        reach = np.zeros_like(self.action_low) if self.correction is None else self.correction.action_high
        farthest = reach if self.noise is None else reach + NOISE_LIMIT * self.noise
        return np.minimum(farthest, self.action_high - self.action_low if self.max_offset is None else self.max_offset)
