"""The pole is longer."""

import math

import gymnasium

END_POINTS = {"Pendulum": 1.5}
LIMITS = (0.01, math.inf)


def apply(env: gymnasium.Env, factor: float) -> None:
    env.set_wrapper_attr("l", env.get_wrapper_attr("l") * factor)
