"""The same action gives another torque. Its cost in the reward stays as it was."""

import math

import gymnasium
from gymnasium.envs.classic_control import PendulumEnv

from twbr_rllib.envs.tasks.drone import Drone

END_POINTS = {"HalfCheetah": 0.5, "Hopper": 0.9, "Walker2d": 0.75, "Ant": 0.5, "Pendulum": -1.0, "Drone": 0.67}


def apply(env: gymnasium.Env, factor: float) -> None:
    if isinstance(env.unwrapped, PendulumEnv):
        # Pendulum uses `m` only to divide the torque, so this is exactly a gain on the motor.
        env.unwrapped.m = env.unwrapped.m / factor if factor else math.inf
    elif isinstance(env.unwrapped, Drone):
        env.unwrapped.physics["thrust"] *= factor
    else:
        env.get_wrapper_attr("model").actuator_gear[:] *= factor
