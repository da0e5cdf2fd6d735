"""The lower part of each of Ant's legs has another length."""

from collections.abc import Sequence

import gymnasium

from twbr_rllib.envs.bodies import SIZES, reshaping

END_POINTS = {"Ant": 0.2}
LIMITS = SIZES
FRONT_LEGS = ("left", "right")


def apply(env: gymnasium.Env, factor: float, legs: Sequence[str] = (*FRONT_LEGS, "third", "fourth")) -> None:
    with reshaping(env) as shape:
        for leg in legs:
            shape.geom(f"{leg}_ankle_geom").fromto *= factor
