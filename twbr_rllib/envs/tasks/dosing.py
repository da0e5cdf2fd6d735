"""A course of drugs keeps as many markers at their targets. Which drug moves which marker is latent."""

import math

import numpy as np

from twbr_rllib.envs.tasks.base import SmallTask, Vector, checked_count, checked_deviation

_RECOVERY = 0.2  # the share of the way back to its untreated value that a marker goes in a step
_POTENCY = 0.4
_SENSITIVITY = 0.3  # a marker that is high when untreated responds more
_DOSE_COST = 0.05


class Dosing(SmallTask):
    """The state is the markers and, as the context, their untreated values. An action is relative to the usual dose."""

    def __init__(self, drugs: int = 8, variation: float = 0.02) -> None:
        """`variation` is the standard deviation of a marker's own change in a step."""
        size = checked_count("drugs", drugs)
        super().__init__(size, variation=checked_deviation("variation", variation), crossover=0.0)

    def start(self, direction: Vector) -> Vector:
        return np.concatenate([direction, direction])

    def advance(self, markers: Vector, untreated: Vector, luck: Vector, doses: Vector, /) -> tuple[Vector, float]:
        effect = doses + self.physics["crossover"] * (np.roll(doses, 1) - doses)
        markers = markers + _RECOVERY * (untreated - markers) - _POTENCY * (1 + _SENSITIVITY * untreated) * effect
        markers += self.physics["variation"] * luck
        return np.concatenate([markers, untreated]), -math.hypot(*markers) - _DOSE_COST * float(doses @ doses)


def medium(observation: Vector) -> Vector:
    """A cautious protocol for the usual patient."""
    return 0.3 * observation.reshape(2, -1)[0]


def expert(observation: Vector) -> Vector:
    """A full one, which also reads the context."""
    markers, untreated = observation.reshape(2, -1)
    return markers + 0.5 * untreated
