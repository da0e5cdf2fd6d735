"""Each driven joint gains a spring, in newton metres a radian. It adds, since Hopper and Walker2d have none."""

import math

import gymnasium

NOMINAL = 0.0
END_POINTS = {"HalfCheetah": 120.0, "Hopper": 40.0, "Walker2d": 40.0, "Ant": 40.0}
LIMITS = (0.0, math.inf)


def apply(env: gymnasium.Env, stiffness: float) -> None:
    model = env.get_wrapper_attr("model")
    model.jnt_stiffness[model.actuator_trnid[:, 0]] += stiffness
