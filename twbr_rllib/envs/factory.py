"""Building the target from its description. Edits to a simulator do not survive pickling, so each process does this."""

import inspect
import logging
from typing import Any

import gymnasium
import mujoco

from twbr_rllib.envs.finite import ExactBed, as_the_learner_needs, shifted_bed
from twbr_rllib.envs.history import WithHistory
from twbr_rllib.envs.shifts import apply_shift
from twbr_rllib.envs.simulators import physical_parameters
from twbr_rllib.envs.spaces import describe, with_exact_bounds, with_vector_observations
from twbr_rllib.errors import InputError
from twbr_rllib.settings.cache import content_key
from twbr_rllib.settings.plugins import did_you_mean, import_module, import_object, load_code
from twbr_rllib.settings.task import SystemSettings, TaskSettings

__all__ = ["describe", "make_env", "physics_hash"]


def make_env(task: TaskSettings) -> gymnasium.Env:
    """The shifted environment, with vector observations. Refuses one that TWBR cannot run."""
    if isinstance(task.env, SystemSettings):
        raise InputError(
            "`env` describes a system with no simulator, so no episode can be run here. Fine-tune it through log "
            "files with `twbr batch`, or give `env` a Gymnasium id or module:factory."
        )
    load_code(task.code)
    mujoco.set_mju_user_warning(_log_mujoco_warning)
    env = _construct(task.env, task.env_config)
    is_bed = isinstance(env.unwrapped, ExactBed)
    try:
        env = shifted_bed(env, task.shift) if is_bed else apply_shift(env, task.shift)
        env = with_exact_bounds(with_vector_observations(as_the_learner_needs(env, task)))
        describe(env)
    except InputError as error:
        env.close()
        raise InputError(f"{task.env}: {error}") from error
    # What a user's factory or shift does cannot be read from a simulator, so its description stands in.
    description = (task.env, task.env_config, task.shift if task.shift.is_users_own or is_bed else None)
    env.set_wrapper_attr("twbr_description", description)
    return env if task.history == 1 else WithHistory(env, task.history)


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
