"""The hips turn through a smaller angle."""

import gymnasium

from twbr_rllib.envs.bodies import SIZES, name_of, scale_ranges

_JOINTS = {
    "HalfCheetah": ("bthigh", "fthigh"),
    "Hopper": ("thigh_joint",),
    "Walker2d": ("thigh_joint", "thigh_left_joint"),
    "Ant": ("hip_1", "hip_2", "hip_3", "hip_4"),
}
END_POINTS = dict.fromkeys(_JOINTS, 0.2)
LIMITS = SIZES


def apply(env: gymnasium.Env, factor: float) -> None:
    scale_ranges(env, _JOINTS[name_of(env)], factor)
