"""The benchmark families as Gymnasium ids: the small tasks, and each task under each of its built-in shifts."""

from typing import Any, TypeVar

import gymnasium

from twbr_rllib.envs.shifts import built_in_shifts
from twbr_rllib.errors import InputError
from twbr_rllib.settings.schema import validated
from twbr_rllib.settings.task import ShiftSettings, TaskSettings

Task = TypeVar("Task", bound=TaskSettings)

# Each one's module holds the controllers `medium` and `expert`.
SMALL_TASKS = {"twbr/Drone-v0": "twbr_rllib.envs.tasks.drone", "twbr/Dosing-v0": "twbr_rllib.envs.tasks.dosing"}
gymnasium.register("twbr/Drone-v0", "twbr_rllib.envs.tasks.drone:Drone", max_episode_steps=32)
gymnasium.register("twbr/Dosing-v0", "twbr_rllib.envs.tasks.dosing:Dosing", max_episode_steps=32)
gymnasium.register("twbr/Pasteuriser-v0", "twbr_rllib.envs.tasks.pasteuriser:Pasteuriser", max_episode_steps=120)

_TASKS = map(gymnasium.spec, ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Pendulum-v1", *SMALL_TASKS))
SHIFTED = {
    f"twbr/{task.name}{kind.title()}-v0": (task.id, kind) for task in _TASKS for kind in built_in_shifts(task.name)
}
for _name in SHIFTED:
    gymnasium.register(_name, "twbr_rllib.envs.factory:make_registered", kwargs={"name": _name})


def is_shipped_simulator(env: object) -> bool:
    """Ours, or one that comes with Gymnasium. Anything else may drive a real system."""
    spec = gymnasium.registry.get(env) if isinstance(env, str) else None
    return spec is not None and str(spec.entry_point).startswith(("gymnasium.envs.", "twbr_rllib."))


def spelt_out(task: Task) -> Task:
    """A shifted id is short for a task and a `shift`, whose keys are among its arguments. Its level is 1 by default."""
    if task.env not in SHIFTED:
        return task
    env, kind = SHIFTED[task.env_name]
    if task.shift.kind is not None:
        raise InputError(f"{task.env} has its `{kind}` shift built in. To set `shift`, use `env: {env}`.")
    config: dict[str, Any] = {"level": 1.0, **task.env_config}
    shift: dict[str, Any] = {key: config.pop(key) for key in ("level", "spread", "drift") if key in config}
    update = {"env": env, "env_config": config, "shift": validated(ShiftSettings, {"kind": kind, **shift})}
    return task.model_copy(update=update)
