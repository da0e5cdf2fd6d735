"""The torso has another length. HalfCheetah's legs and head move with its ends, and its whole mass stays at 14 kg."""

import gymnasium

from twbr_rllib.envs.bodies import SIZES, Shape, name_of, reshaping

END_POINTS = {"HalfCheetah": 0.2, "Hopper": 2.0, "Walker2d": 2.0}
LIMITS = SIZES


def apply(env: gymnasium.Env, factor: float) -> None:
    with reshaping(env) as shape:
        (_stretch_level if name_of(env) == "HalfCheetah" else stretch_upright)(shape, factor)


def stretch_upright(shape: Shape, factor: float) -> None:
    """Upward from the hip."""
    torso = shape.geom("torso_geom")
    torso.pos[2] += (factor - 1) * torso.size[1]
    torso.size[1] *= factor


def _stretch_level(shape: Shape, factor: float) -> None:
    shape.geom("head").pos[0] += (factor - 1) * shape.body("fthigh").pos[0]
    shape.geom("torso").fromto *= factor
    for thigh in ("bthigh", "fthigh"):
        shape.body(thigh).pos *= factor
