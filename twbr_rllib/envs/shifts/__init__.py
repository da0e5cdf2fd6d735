"""The ways in which a target can differ from the system that the offline data came from, one a file.

To add a shift, add a file to this folder, as `gravity.py` is. Its name becomes the value of `shift.kind`, and nothing
needs registering. The file defines:

- `END_POINTS`: for each task that it suits, the value at `shift.level` 1, such as `{"Hopper": 1.25}`.
- `apply(env, value)`, which edits the environment in place, or returns a wrapper around it.
- `NOMINAL`, the value at level 0, if that is not 1. Levels in between are interpolated.
- `LIMITS`, the least and the greatest `shift.value`, if not every number makes sense.

Outside this package, write only such an `apply`, and name it as `shift.kind: module:apply`. See docs/environments.md.
"""

import importlib
import inspect
import math
import pkgutil
from functools import cache
from types import ModuleType

import gymnasium

from twbr_rllib.envs.bodies import name_of
from twbr_rllib.errors import InputError
from twbr_rllib.settings.plugins import did_you_mean, import_object
from twbr_rllib.settings.task import ShiftSettings


def apply_shift(env: gymnasium.Env, shift: ShiftSettings) -> gymnasium.Env:
    if shift.kind is None:
        return env
    if shift.is_users_own:
        apply, (nominal, end) = import_object(shift.kind), shift.range or (0.0, 1.0)
        try:
            inspect.signature(apply).bind(env, nominal)
        except TypeError as error:
            raise InputError(f"{shift.kind} must take (env, value): {error}.") from error
    else:
        module = _built_in(shift.kind, task := name_of(env))
        least, most = getattr(module, "LIMITS", (-math.inf, math.inf))
        if shift.value is not None and not least <= shift.value <= most:
            allowed = f"from {least:g} to {most:g}" if most < math.inf else f"of at least {least:g}"
            raise InputError(f"the shift `{shift.kind}` takes a value {allowed}, and not {shift.value:g}.")
        apply, nominal, end = module.apply, getattr(module, "NOMINAL", 1.0), module.END_POINTS[task]
    shifted = apply(env, nominal + shift.level * ((end if shift.value is None else shift.value) - nominal))
    if shifted is not None and not isinstance(shifted, gymnasium.Env):
        raise InputError(f"{shift.kind} returned {type(shifted).__name__}. Return an environment, or nothing.")
    return env if shifted is None else shifted


@cache
def built_in_shifts(task: str) -> dict[str, ModuleType]:
    """By kind. `task` has no namespace or version, as in Hopper."""
    modules = {file.name: importlib.import_module(f"{__name__}.{file.name}") for file in pkgutil.iter_modules(__path__)}
    return {kind: module for kind, module in modules.items() if task in module.END_POINTS}


def _built_in(kind: str, task: str) -> ModuleType:
    offered = built_in_shifts(task)
    if kind not in offered:
        raise InputError(
            f"there is no shift `{kind}`.{did_you_mean(kind, offered)} Its built-in shifts: "
            f"{', '.join(offered) or 'none'}. Name your own as module:Shift."
        )
    return offered[kind]
