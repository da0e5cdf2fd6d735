"""The joints resist motion more."""

import math

import gymnasium

END_POINTS = {"HalfCheetah": 1.5, "Hopper": 3.0, "Walker2d": 3.0, "Ant": 10.0}
LIMITS = (0.0, math.inf)


def apply(env: gymnasium.Env, factor: float) -> None:
    env.get_wrapper_attr("model").dof_damping[:] *= factor
