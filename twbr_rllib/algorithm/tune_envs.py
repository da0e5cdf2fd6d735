"""Environments named in RLlib's ways: a class, or a name from `tune.register_env`."""

from typing import Any

import gymnasium
from ray.rllib.env.env_context import EnvContext
from ray.tune.registry import ENV_CREATOR, _global_registry, register_env


def env_settings(env: Any, env_config: dict[str, Any]) -> dict[str, Any]:
    """Our `env` and `env_config` for RLlib's."""
    if isinstance(env, type):
        name = f"{env.__module__}.{env.__qualname__}"
        register_env(name, env)
        env = name
    if isinstance(env, str) and _global_registry.contains(ENV_CREATOR, env):
        return {"env": f"{__name__}:make", "env_config": {"name": env, "config": env_config}}
    return {"env_config": env_config} | ({} if env is None else {"env": env})


def make(name: str, config: dict[str, Any]) -> gymnasium.Env:
    return _global_registry.get(ENV_CREATOR, name)(EnvContext(config, worker_index=0))
