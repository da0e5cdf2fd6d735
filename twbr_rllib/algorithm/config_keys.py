"""The keys of an RLlib config that are ours, and those of RLlib's that TWBR cannot honour and so refuses by name."""

from typing import Any

from twbr_rllib.errors import InputError
from twbr_rllib.settings.resources import refuse_several_learners
from twbr_rllib.settings.run import RunSettings

# RLlib has `env`, `env_config` and `seed` already. Each other setting becomes an attribute when it is given.
OWN_KEYS = tuple(name for name in RunSettings.model_fields if name not in ("env", "env_config", "seed"))

_AS_CERTIFIED = "workers run a policy exactly as the gate saw it"
_WRAP = f"{_AS_CERTIFIED}. Wrap the environment instead"
_NETWORKS = 'set the sizes with .training(networks={"hidden": [...]})'
_UPDATES = 'set .training(learner={"update_ratio": ..., "batch_size": ...})'
_ITERATION = "use min_time_s_per_iteration, or call train() again"

# An attribute of AlgorithmConfig that must keep its default, and the way out.
_FIXED = {
    "framework_str": "TWBR is written in torch",
    "enable_rl_module_and_learner": "TWBR runs on the new API stack",
    "enable_env_runner_and_connector_v2": "TWBR runs on the new API stack",
    "explore": f'{_AS_CERTIFIED}. For evaluate(), set evaluation_config={{"explore": False}}',
    "_env_to_module_connector": _WRAP,
    "_module_to_env_connector": _WRAP,
    "_learner_connector": _WRAP,
    "clip_rewards": _WRAP,
    "num_envs_per_env_runner": "a worker plays one episode at a time. Raise num_env_runners",
    "create_local_env_runner": "the local runner stands in for workers that die",
    "input_": 'name the offline data with .training(data="...")',
    "output": "record data with `twbr collect`",
    "_model_config": _NETWORKS,
    "_rl_module_spec": _NETWORKS,
    "_learner_class": 'no method of a Learner computes the loss. Add to it with .training(learner={"loss_term": ...})',
    "train_batch_size": _UPDATES,
    "minibatch_size": _UPDATES,
    "num_epochs": _UPDATES,
    "grad_clip": "the update step does not clip. Lower the step sizes",
    "num_aggregator_actors_per_learner": "the learner holds its own buffers",
    "min_sample_timesteps_per_iteration": _ITERATION,
    "min_train_timesteps_per_iteration": _ITERATION,
    "evaluation_parallel_to_training": "training needs the evaluation workers for the gate",
    "custom_evaluation_function": "play `algorithm.deployed_policy` in an on_train_result callback",
    "evaluation_duration_unit": "evaluation plays whole episodes",
}


def refuse_unsupported(config: Any, default: Any) -> None:
    refuse_several_learners(config.num_learners)
    for name, way_out in _FIXED.items():
        if getattr(config, name) != getattr(default, name):
            raise InputError(f"TWBR does not support changing `{name.strip('_')}`: {way_out}.")
    overrides = config.evaluation_config or {}
    if not isinstance(overrides, dict) or overrides.keys() - {"explore", "num_cpus_per_env_runner"}:
        raise InputError(
            "`evaluation_config` takes only `explore` and `num_cpus_per_env_runner`: the gate runs on the evaluation "
            "workers, so they must have the collectors' environment."
        )
