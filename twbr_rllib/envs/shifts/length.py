"""The pole is longer."""

import gymnasium

END_POINTS = {"Pendulum": 1.5}


def apply(env: gymnasium.Env, factor: float) -> None:
    env.set_wrapper_attr("l", env.get_wrapper_attr("l") * factor)
