"""As `shin_length`, for Ant's two front legs alone."""

import gymnasium

from twbr_rllib.envs.shifts import shin_length

END_POINTS = shin_length.END_POINTS
LIMITS = shin_length.LIMITS


def apply(env: gymnasium.Env, factor: float) -> None:
    shin_length.apply(env, factor, shin_length.FRONT_LEGS)
