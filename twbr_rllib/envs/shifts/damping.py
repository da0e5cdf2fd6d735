"""The joints resist motion more."""

import gymnasium

END_POINTS = {"HalfCheetah": 1.5, "Hopper": 3.0, "Walker2d": 3.0}


def apply(env: gymnasium.Env, factor: float) -> None:
    env.get_wrapper_attr("model").dof_damping[:] *= factor
