"""Contacts grip more, or less."""

import math

import gymnasium

END_POINTS = {"HalfCheetah": 0.5, "Hopper": 1.25, "Walker2d": 0.5, "Ant": 0.5}
LIMITS = (0.0, math.inf)


def apply(env: gymnasium.Env, factor: float) -> None:
    # Every geom, since a contact takes the larger of its two geoms' values.
    env.get_wrapper_attr("model").geom_friction[:] *= factor
