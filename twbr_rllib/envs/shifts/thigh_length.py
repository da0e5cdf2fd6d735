"""The thighs have another length. Hopper's and Walker2d's shins give up what those gain, so the hips stay as high."""

import gymnasium

from twbr_rllib.envs.bodies import SIZES, Shape, name_of, reshaping

END_POINTS = {"HalfCheetah": 0.5, "Hopper": 1.5, "Walker2d": 1.5}
LIMITS = (SIZES[0], 2.0)  # past it, no shin is left


def apply(env: gymnasium.Env, factor: float) -> None:
    with reshaping(env) as shape:
        if name_of(env) == "HalfCheetah":
            for end in "bf":
                thigh = shape.geom(f"{end}thigh")
                thigh.pos *= factor
                thigh.size[1] *= factor
                shape.body(f"{end}shin").pos *= factor
        else:
            for side in ("", "_left") if name_of(env) == "Walker2d" else ("",):
                _lower_knee(shape, side, factor)


def _lower_knee(shape: Shape, side: str, factor: float) -> None:
    thigh, shin = shape.geom(f"thigh{side}_geom"), shape.geom(f"leg{side}_geom")
    half_gain = (factor - 1) * thigh.size[1]
    shape.joint(f"leg{side}_joint").pos[2] -= 2 * half_gain
    for geom, growth in ((thigh, half_gain), (shin, -half_gain)):
        geom.pos[2] -= half_gain
        geom.size[1] += growth
