"""The body's surfaces grip more, or less. The floor's stay, and a contact takes the larger of the two."""

import math

import gymnasium

END_POINTS = {"Hopper": 2.0, "Walker2d": 2.0, "HalfCheetah": 2.0, "Ant": 2.0}
LIMITS = (0.0, math.inf)


def apply(env: gymnasium.Env, factor: float) -> None:
    model = env.get_wrapper_attr("model")
    model.geom_friction[model.geom_bodyid > 0, 0] *= factor
