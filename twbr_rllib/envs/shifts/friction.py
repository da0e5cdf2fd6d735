"""Contacts grip more, or less."""

import gymnasium

END_POINTS = {"HalfCheetah": 0.5, "Hopper": 1.25, "Walker2d": 0.5}


def apply(env: gymnasium.Env, factor: float) -> None:
    # Every geom, since a contact takes the larger of its two geoms' values.
    env.get_wrapper_attr("model").geom_friction[:] *= factor
