"""Finite states and actions, for the linear learner. Each travels as a vector that holds its index."""

from typing import Any, Protocol, runtime_checkable

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TransformAction, TransformObservation

from twbr_rllib.envs.shifts import apply_shift
from twbr_rllib.errors import InputError
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.task import ShiftSettings, TaskSettings

_BED_STEPS = 60  # at a discount of 0.9, later steps are worth 0.2% of the return
_LARGEST_INDEX = 2**23  # float32 holds halves exactly up to here
BEDS: dict[str, tuple[str, dict[str, Any]]] = {
    "twbr/Counterexample-v0": ("counterexample", {}),
    "twbr/StrictCounterexample-v0": ("counterexample", {"margin": 0.05}),
    "twbr/LeakingChain-v0": ("leaking_chain", {}),
    "twbr/RandomLinear-v0": ("random_linear", {}),
}

for _name, (_factory, _config) in BEDS.items():
    gymnasium.register(_name, f"twbr_rllib.linear.beds:{_factory}", max_episode_steps=_BED_STEPS, kwargs=_config)


@runtime_checkable
class ExactBed(Protocol):
    """A test bed brings its own shifts, and the policies behind its data recipes."""

    def shift(self, kind: str, level: float) -> None: ...

    def behaviour(self, skill: str) -> Any: ...


def shifted_bed(env: gymnasium.Env, shift: ShiftSettings) -> gymnasium.Env:
    if shift.kind is None or shift.is_users_own:
        return apply_shift(env, shift)
    if shift.value is not None:
        raise InputError("a test bed's shift takes only a level. Remove shift.value.")
    env.get_wrapper_attr("shift")(shift.kind, shift.level)
    return env


def behaviour_of(task: TaskSettings, skill: str) -> Any:
    """The policy behind a test bed's recipe."""
    return gymnasium.make(task.env_name, **task.env_config).get_wrapper_attr("behaviour")(skill)


def as_the_learner_needs(env: gymnasium.Env, task: TaskSettings) -> gymnasium.Env:
    if isinstance(task, RunSettings) and task.linear.enabled:
        return _with_indices_as_vectors(env)
    if isinstance(env.action_space, Discrete):
        raise InputError(
            f"the action space is {env.action_space}, but the deep learner needs continuous actions. For the linear "
            "one, set method to twbr_linear."
        )
    return env


def _with_indices_as_vectors(env: gymnasium.Env) -> gymnasium.Env:
    """An action is rounded, and each index owns an equal part of the range, so any policy on a Box can act."""
    states, actions = env.observation_space, env.action_space
    env.set_wrapper_attr("own_spaces", (states, actions))
    if isinstance(states, Discrete):
        env = TransformObservation(env, lambda state: np.array([state], np.float32), Box(0, _last(states), (1,)))
    if isinstance(actions, Discrete):
        last = _last(actions)

        def index(action: Any) -> int:
            return min(max(round(action.item()), 0), last)

        env = TransformAction(env, index, Box(-0.5, last + 0.5, (1,)))
    return env


def _last(space: Discrete) -> int:
    if space.start != 0 or int(space.n) > _LARGEST_INDEX:
        raise InputError(
            f"{space} must start at 0, and have at most {_LARGEST_INDEX:,} values. Wrap it so that it does."
        )
    return int(space.n) - 1
