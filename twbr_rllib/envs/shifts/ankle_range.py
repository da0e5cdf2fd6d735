"""The ankles turn through a smaller angle."""

import gymnasium

from twbr_rllib.envs.bodies import SIZES, name_of, scale_ranges

_JOINTS = {
    "HalfCheetah": ("bfoot", "ffoot"),
    "Hopper": ("foot_joint",),
    "Walker2d": ("foot_joint", "foot_left_joint"),
    "Ant": ("ankle_1", "ankle_2", "ankle_3", "ankle_4"),
}
END_POINTS = dict.fromkeys(_JOINTS, 0.2)
LIMITS = SIZES


def apply(env: gymnasium.Env, factor: float) -> None:
    scale_ranges(env, _JOINTS[name_of(env)], factor)
