"""Building the target from its description. Edits to a simulator do not survive pickling, so each process does this."""

import inspect
import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import gymnasium
import mujoco

from twbr_rllib.envs.finite import ExactBed, as_the_learner_needs, shifted_bed
from twbr_rllib.envs.history import WithHistory
from twbr_rllib.envs.registry import spelt_out
from twbr_rllib.envs.shifts import apply_shift
from twbr_rllib.envs.simulators import physical_parameters
from twbr_rllib.envs.spaces import describe, with_exact_bounds, with_vector_observations
from twbr_rllib.envs.varying import Varying
from twbr_rllib.errors import InputError
from twbr_rllib.settings.paths import content_key
from twbr_rllib.settings.plugins import did_you_mean, import_module, import_object, load_code
from twbr_rllib.settings.schema import validated
from twbr_rllib.settings.task import ShiftSettings, SystemSettings, TaskSettings

__all__ = ["describe", "make_env", "make_source", "physics_hash"]


def make_env(task: TaskSettings) -> gymnasium.Env:
    """The shifted environment, with vector observations. Refuses one that TWBR cannot run."""
    task = spelt_out(task)
    return _make(task, [task.shift.level])


def make_source(task: TaskSettings) -> gymnasium.Env:
    """The environment that a recipe records: unshifted, or under `data.shift`."""
    task = spelt_out(task)
    source = task.data.shift
    if not source.levels:
        return _make(task.model_copy(update={"shift": ShiftSettings()}), [0.0])
    named = source if source.kind else task.shift
    if named.kind is None:
        raise InputError("`data.shift` has levels of no kind of shift. Set data.shift.kind, or shift.kind.")
    values = named.model_dump(include={"kind", "range", "value"}) | {"level": source.levels[0], "spread": source.spread}
    return _make(task.model_copy(update={"shift": validated(ShiftSettings, values)}), source.levels)


def make_registered(name: str, **config: Any) -> gymnasium.Env:
    """The entry point of the shifted Gymnasium ids."""
    return make_env(TaskSettings(env=name, env_config=config))


def _make(task: TaskSettings, levels: Sequence[float]) -> gymnasium.Env:
    if isinstance(task.env, SystemSettings):
        raise InputError(
            "`env` describes a system with no simulator, so no episode can be run here. Fine-tune it through log "
            "files with `twbr batch`, or give `env` a Gymnasium id or module:factory."
        )
    load_code(task.code)
    mujoco.set_mju_user_warning(_log_mujoco_warning)
    shift = task.shift
    if len(levels) == 1 and not shift.varies:
        env = _at_level(task, levels[0])
    else:
        env = Varying(partial(_at_level, task), levels, shift.spread, shift.drift)
        vars(env)["twbr_description"] = (task.env, task.env_config, shift, levels)
    return env if task.history == 1 else WithHistory(env, task.history)


def _at_level(task: TaskSettings, level: float) -> gymnasium.Env:
    shift = task.shift.fixed_at(level)
    env = plain = _construct(task.env_name, task.env_config)
    is_bed = isinstance(env.unwrapped, ExactBed)
    try:
        env = shifted_bed(env, shift) if is_bed else apply_shift(env, shift)
        is_hidden = shift.is_users_own or is_bed or env is not plain
        env = with_exact_bounds(with_vector_observations(as_the_learner_needs(env, task)))
        describe(env)
    except InputError as error:
        env.close()
        raise InputError(f"{task.env}: {error}") from error
    # What a user's factory, a user's shift or a wrapper does cannot be read from a simulator: a description stands in.
    env.set_wrapper_attr("twbr_description", (task.env, task.env_config, shift if is_hidden else None))
    return env


def physics_hash(env: gymnasium.Env) -> str:
    """A fingerprint of an environment from `make_env`, read from its live simulator. It takes no step."""
    return content_key(env.get_wrapper_attr("twbr_description"), physical_parameters(env))


def _log_mujoco_warning(message: str) -> None:
    """Without a handler, MuJoCo writes MUJOCO_LOG.TXT. HalfCheetah's own model draws the `settotalmass` notice."""
    logging.getLogger("mujoco").log(logging.DEBUG if "settotalmass" in message else logging.WARNING, message)


def _construct(name: str, config: dict[str, Any]) -> gymnasium.Env:
    module, _, last_part = name.rpartition(":")
    if module and "-" not in last_part:
        return _from_factory(name, config)
    if module:  # Gymnasium's own `module:Name-v0`, where the import registers the id
        import_module(module)
    return _from_registry(last_part, config)


def _from_registry(name: str, config: dict[str, Any]) -> gymnasium.Env:
    if name not in gymnasium.registry:
        newest = {spec.name: spec.id for spec in sorted(gymnasium.registry.values(), key=lambda s: s.version or 0)}
        hint = did_you_mean(name, newest.values())
        raise InputError(f"Unknown environment `{name}`.{hint} Give a Gymnasium id, or module:factory.")
    try:
        return gymnasium.make(name, **{"disable_env_checker": True, **config})
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"Gymnasium cannot make {name}: {error}") from error
    except (AssertionError, TypeError, ValueError) as error:
        raise InputError(f"{name} does not accept this `env_config`: {error}") from error


def _from_factory(name: str, config: dict[str, Any]) -> gymnasium.Env:
    factory = import_object(name)
    try:
        inspect.signature(factory).bind(**config)
    except TypeError as error:
        raise InputError(f"Cannot call {name} with `env_config` as its keyword arguments: {error}.") from error
    env = factory(**config)
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"{name} returned {type(env).__name__}. It must return a gymnasium.Env.")
    return env
