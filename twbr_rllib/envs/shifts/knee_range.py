"""The knees turn through a smaller angle."""

import gymnasium

from twbr_rllib.envs.bodies import SIZES, name_of, scale_ranges

_JOINTS = {
    "HalfCheetah": ("bshin", "fshin"),
    "Hopper": ("leg_joint",),
    "Walker2d": ("leg_joint", "leg_left_joint"),
}
END_POINTS = dict.fromkeys(_JOINTS, 0.2)
LIMITS = SIZES


def apply(env: gymnasium.Env, factor: float) -> None:
    scale_ranges(env, _JOINTS[name_of(env)], factor)
