"""The feet have another length and thickness."""

import gymnasium

from twbr_rllib.envs.bodies import SIZES, name_of, reshaping

_FEET = {"Hopper": ("foot",), "Walker2d": ("foot", "foot_left")}
END_POINTS = dict.fromkeys(_FEET, 0.4)
LIMITS = SIZES


def apply(env: gymnasium.Env, factor: float) -> None:
    with reshaping(env) as shape:
        for foot in _FEET[name_of(env)]:
            geom, ankle = shape.geom(f"{foot}_geom"), shape.joint(f"{foot}_joint").pos
            geom.pos = ankle + factor * (geom.pos - ankle)
            geom.size *= factor
