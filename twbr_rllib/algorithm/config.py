"""TWBR's RLlib config: RLlib's settings say where things run, and ours what is learned."""

import logging
from collections.abc import Mapping
from inspect import signature
from pathlib import Path
from typing import Any, Self

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.util import log_once

from twbr_rllib.algorithm.env_runner import TWBREnvRunner
from twbr_rllib.algorithm.learner import TWBRLearner
from twbr_rllib.algorithm.module import module_spec
from twbr_rllib.algorithm.tune_envs import env_settings
from twbr_rllib.algorithm.unsupported import refuse_unsupported
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.errors import InputError
from twbr_rllib.records.messages import System
from twbr_rllib.settings.keys import Values, merge, nest
from twbr_rllib.settings.paths import default_cache_dir
from twbr_rllib.settings.resolve import resolve_run
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.schema import unknown_key

# RLlib has `env`, `env_config` and `seed` already. Each other setting becomes an attribute when it is given.
OWN_KEYS = tuple(name for name in RunSettings.model_fields if name not in ("env", "env_config", "seed"))
_RLLIB_TRAINING_KEYS = signature(AlgorithmConfig.training).parameters.keys()
_RLLIB_LOG = logging.getLogger(AlgorithmConfig.__module__)


class TWBRConfig(AlgorithmConfig):
    """For example:

    config = (
        TWBRConfig()
        .environment("Pendulum-v1")
        .training(data="expert", shift={"kind": "actuator", "level": 1.0}, budget=8000)
        .debugging(seed=1)
    )
    """

    def __init__(self, algo_class: type | None = None) -> None:
        from twbr_rllib.algorithm.twbr import TWBR  # it imports this module

        super().__init__(algo_class=algo_class or TWBR)
        self.env_runner_cls = TWBREnvRunner
        self.num_env_runners = 0
        self.lr = self.gamma = None  # so that we can tell whether they were given
        self.cache_dir: str | Path | None = None
        self.working_dir = str(Path.cwd())  # Tune runs a trial in another folder
        self.env_runner_health_probe_timeout_s = 1.0  # each iteration waits this long for a worker that is lost
        self.normalize_actions = False
        # The runners hold nothing that could be synced.
        self._dont_auto_sync_env_runner_states = True
        self.merge_env_runner_states = self.broadcast_env_runner_states = False

    def training(self, *, cache_dir: str | Path | None = None, **settings: Any) -> Self:
        """Takes the keys of a sweep file that describe one run, as `twbr settings` lists them.

        A mapping changes only the keys that it names, and any value may be a Tune search space. RLlib's `lr`, `gamma`
        and `train_batch_size_per_learner` set the same things in `learner`. `cache_dir` holds datasets and priors.
        """
        super().training(**{key: settings.pop(key) for key in _RLLIB_TRAINING_KEYS & settings.keys()})
        if cache_dir is not None:
            self.cache_dir = cache_dir
        for name, value in merge(self._own_values(), nest(settings)).items():
            if name not in RunSettings.model_fields:
                raise InputError(unknown_key((name,), RunSettings))
            setattr(self, name, value)
        return self

    def update_from_dict(self, config_dict: Mapping[str, Any]) -> Self:
        """Unlike RLlib's, it refuses a misspelt key."""
        rllib = {key: value for key, value in config_dict.items() if self._is_rllib_key(key)}
        super().update_from_dict(rllib)
        return self.training(**{key: value for key, value in config_dict.items() if key not in rllib})

    def settings(self) -> RunSettings:
        """The run's settings, validated, with the method's preset applied."""
        general = {"seed": self.seed or 0, **env_settings(self.env, dict(self.env_config))}
        values = merge(general, self._own_values(), {"learner": self._learner_values()})
        return resolve_run(values).with_paths_under(Path(self.working_dir))

    def system(self) -> System:
        with make_env(self.settings()) as env:
            return describe(env)

    def cache(self) -> Path:
        return default_cache_dir() if self.cache_dir is None else Path(self.working_dir, self.cache_dir)

    def validate(self) -> None:
        if not self.in_evaluation:
            refuse_unsupported(self, default=type(self)())
        # Uses up two idle warnings: one offers the old API stack, and RLlib's own code sets off the other.
        log_once(f"{self.algo_class.__name__}_on_new_api_stack")
        log_once("RLModule(config=[RLModuleConfig object])")
        _RLLIB_LOG.addFilter(_applies_to_us)
        try:
            super().validate()
        finally:
            _RLLIB_LOG.removeFilter(_applies_to_us)
        self.settings()

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return module_spec(self.system(), self.settings().networks)

    def get_default_learner_class(self) -> type:
        return TWBRLearner

    def _own_values(self) -> Values:
        return {name: value for name, value in vars(self).items() if name in OWN_KEYS}

    def _learner_values(self) -> Values:
        given = {
            "actor_step_size": self.lr,
            "critic_step_size": self.lr,
            "discount": self.gamma,
            "batch_size": self._train_batch_size_per_learner,
        }
        values = {name: value for name, value in given.items() if value is not None}
        for name in values.keys() & dict(self._own_values().get("learner", {})).keys():
            raise InputError(f"`learner.{name}` is set twice: also by RLlib's own name for it. Keep one of the two.")
        return values

    def _is_rllib_key(self, key: str) -> bool:
        name = self._translate_special_keys(key, warn_deprecated=False)
        return key.startswith("__") or (name not in OWN_KEYS and hasattr(self, name))


def _applies_to_us(record: logging.LogRecord) -> bool:
    """RLlib takes evaluation workers without an interval for idle, but the gate keeps ours busy."""
    return "evaluation workers, but your `evaluation_interval`" not in record.getMessage()
