"""Every body is heavier, with the same shape."""

import math

import gymnasium
import mujoco
from gymnasium.envs.classic_control import PendulumEnv

END_POINTS = {"HalfCheetah": 2.0, "Hopper": 1.25, "Walker2d": 1.25, "Ant": 5.0, "Pendulum": 2.0}
LIMITS = (0.01, math.inf)


def apply(env: gymnasium.Env, factor: float) -> None:
    if isinstance(env.unwrapped, PendulumEnv):
        env.unwrapped.m *= factor
        return
    model = env.get_wrapper_attr("model")
    model.body_mass[:] *= factor
    model.body_inertia[:] *= factor
    # The constraint solver uses constants that were derived from the masses.
    mujoco.mj_setConst(model, mujoco.MjData(model))
