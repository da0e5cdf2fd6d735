"""The torso carries a load, given as a share of the whole system's mass."""

import math

import gymnasium
import mujoco

from twbr_rllib.envs.tasks.drone import Drone

NOMINAL = 0.0
END_POINTS = {"HalfCheetah": 0.5, "Hopper": 0.1, "Walker2d": 0.25, "Ant": 2.0, "Drone": 0.5}
LIMITS = (0.0, math.inf)


def apply(env: gymnasium.Env, share: float) -> None:
    if isinstance(env.unwrapped, Drone):
        env.unwrapped.physics["mass"] *= 1 + share
        return
    model = env.get_wrapper_attr("model")
    # A point at the torso's centre of mass, which adds no rotational inertia.
    model.body("torso").mass += share * model.body_mass.sum()
    mujoco.mj_setConst(model, mujoco.MjData(model))
