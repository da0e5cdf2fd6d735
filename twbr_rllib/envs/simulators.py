"""Reading and setting the insides of the simulators that we know: MuJoCo and Pendulum."""

import hashlib
from collections.abc import Callable

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.classic_control import PendulumEnv
from gymnasium.envs.mujoco import MujocoEnv
from numpy.typing import NDArray

from twbr_rllib.errors import InputError

State = NDArray[np.float64]


def state_reader(env: gymnasium.Env) -> Callable[[], State] | None:
    """Gives qpos then qvel; for Pendulum, the angle then its velocity. None for a simulator that we do not know."""
    simulator = env.unwrapped
    if isinstance(simulator, MujocoEnv):
        return simulator.state_vector
    if isinstance(simulator, PendulumEnv):
        return lambda: np.array(simulator.state, dtype=np.float64)
    return None


def position_count(env: gymnasium.Env) -> int:
    """How many of a state's numbers are qpos."""
    simulator = env.unwrapped
    return simulator.model.nq if isinstance(simulator, MujocoEnv) else 1


def set_state(env: gymnasium.Env, state: State) -> None:
    simulator = env.unwrapped
    if isinstance(simulator, MujocoEnv):
        # Clears the solver's warm start, so that a step does not depend on the one before.
        mujoco.mj_resetData(simulator.model, simulator.data)
        simulator.set_state(state[: simulator.model.nq], state[simulator.model.nq :])
    elif isinstance(simulator, PendulumEnv):
        simulator.state = np.array(state)
    else:
        raise InputError(f"Cannot set the state of {type(simulator).__name__}. Use a MuJoCo task or Pendulum.")


def physical_parameters(env: gymnasium.Env) -> str:
    """Everything that a shift can change in the simulator, as short text."""
    simulator = env.unwrapped
    if isinstance(simulator, MujocoEnv):
        model = simulator.model
        bodies = (model.body_mass, model.body_inertia, model.body_pos, model.body_ipos, model.geom_size)
        joints = (model.dof_damping, model.dof_armature, model.dof_frictionloss, model.jnt_stiffness, model.jnt_range)
        forces = (model.geom_friction, model.actuator_gear, model.actuator_gainprm, model.opt.gravity, model.opt.wind)
        numbers = np.concatenate([*bodies, *joints, *forces, simulator.dt], axis=None)
        return hashlib.sha256(numbers.tobytes()).hexdigest()
    if isinstance(simulator, PendulumEnv):
        return repr((simulator.m, simulator.l, simulator.g, simulator.dt, simulator.max_speed, simulator.max_torque))
    return type(simulator).__qualname__


def versions() -> dict[str, str]:
    """A simulator's version is a small shift of its own, so it is recorded with each dataset."""
    return {"gymnasium": gymnasium.__version__, "mujoco": mujoco.__version__}
