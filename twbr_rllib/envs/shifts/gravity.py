"""Gravity is stronger."""

import gymnasium
from gymnasium.envs.classic_control import PendulumEnv

END_POINTS = {"HalfCheetah": 2.0, "Hopper": 1.25, "Walker2d": 1.5, "Ant": 2.0, "Pendulum": 1.5}


def apply(env: gymnasium.Env, factor: float) -> None:
    if isinstance(env.unwrapped, PendulumEnv):
        env.unwrapped.g *= factor
    else:
        env.get_wrapper_attr("model").opt.gravity[:] *= factor
