"""Reading and setting the insides of the simulators that we know: MuJoCo, Pendulum and our own small tasks."""

import hashlib
from collections.abc import Callable
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.classic_control import PendulumEnv
from gymnasium.envs.mujoco import MujocoEnv
from numpy.typing import NDArray

from twbr_rllib.envs.tasks.base import SmallTask
from twbr_rllib.errors import InputError

State = NDArray[np.float64]


def state_reader(env: gymnasium.Env) -> Callable[[], State] | None:
    """Gives qpos then qvel; for Pendulum, the angle then its velocity. None for a simulator that we do not know."""

    def read() -> State:
        simulator: Any = env.unwrapped  # a shift that varies replaces it between episodes
        return simulator.state_vector() if isinstance(simulator, MujocoEnv) else np.array(simulator.state, np.float64)

    return read if isinstance(env.unwrapped, MujocoEnv | PendulumEnv | SmallTask) else None


def position_count(env: gymnasium.Env) -> int:
    """How many of a state's numbers are qpos."""
    simulator = env.unwrapped
    if isinstance(simulator, MujocoEnv):
        return simulator.model.nq
    return simulator.size if isinstance(simulator, SmallTask) else 1


def set_state(env: gymnasium.Env, state: State) -> None:
    simulator = env.unwrapped
    if isinstance(simulator, MujocoEnv):
        # Clears the solver's warm start, so that a step does not depend on the one before.
        mujoco.mj_resetData(simulator.model, simulator.data)
        simulator.set_state(state[: simulator.model.nq], state[simulator.model.nq :])
    elif isinstance(simulator, PendulumEnv | SmallTask):
        simulator.state = np.array(state)
    else:
        raise InputError(
            f"Cannot set the state of {type(simulator).__name__}. Use a MuJoCo task, Pendulum, Drone or Dosing."
        )


def physical_parameters(env: gymnasium.Env) -> str:
    """Everything that a shift can change in the simulator, as short text."""
    if env.has_wrapper_attr("twbr_physics"):
        return env.get_wrapper_attr("twbr_physics")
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
    return repr(simulator.physics) if isinstance(simulator, SmallTask) else type(simulator).__qualname__


def versions() -> dict[str, str]:
    """A simulator's version is a small shift of its own, so it is recorded with each dataset."""
    return {"gymnasium": gymnasium.__version__, "mujoco": mujoco.__version__}
