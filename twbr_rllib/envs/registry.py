"""The benchmark families as Gymnasium ids: the small tasks, each task under each built-in shift, and ODRL's tasks."""

from typing import Any, TypeVar

import gymnasium

from twbr_rllib.envs.odrl import ODRL_TASKS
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

_TASKS = map(gymnasium.spec, ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Ant-v5", "Pendulum-v1", *SMALL_TASKS))
# By id: the task, its arguments and its shift.
SHIFTED: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    f"twbr/{task.name}{kind.title().replace('_', '')}-v0": (task.id, {}, {"kind": kind})
    for task in _TASKS
    for kind in built_in_shifts(task.name)
} | {name: (task.env, task.env_config, {"kind": task.kind, "value": task.value}) for name, task in ODRL_TASKS.items()}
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
    env, config, shift = SHIFTED[task.env_name]
    if task.shift.kind is not None:
        raise InputError(f"{task.env} has its shift built in. To set `shift`, use `env: {env}`.")
    keys = () if task.env in ODRL_TASKS else ("level", "value", "spread", "drift")  # a benchmark's task is fixed
    given = {key: value for key, value in task.env_config.items() if key in keys}
    config = config | {key: value for key, value in task.env_config.items() if key not in keys}
    update = {"env": env, "env_config": config, "shift": validated(ShiftSettings, {"level": 1.0, **shift, **given})}
    return task.model_copy(update=update)
