"""Population-based training, in which a trial goes on from another's state with changed settings."""

from collections.abc import Mapping
from functools import wraps
from typing import Any

from ray.tune.experiment import Trial
from ray.tune.schedulers.pbt import PopulationBasedTraining, _fill_config

from twbr_rllib.errors import InputError
from twbr_rllib.settings.keys import flatten

# These are read afresh at each update, and decide the size of nothing that a checkpoint holds.
CHANGEABLE = (
    *("learner.actor_step_size", "learner.critic_step_size", "learner.discount", "learner.batch_size"),
    *("learner.update_ratio", "learner.actor_every", "learner.polyak"),
    *("kl.weight", "kl.decay", "kl.max_weight", "replay.threshold", "replay.mass"),
)
_RLLIB_NAMES = ("lr", "gamma", "train_batch_size_per_learner")


def check_at_the_start(algorithm: type) -> None:
    """A trainable is never told its scheduler, so this patches the scheduler. Other algorithms' trials pass through."""
    add = PopulationBasedTraining.on_trial_add

    @wraps(add)
    def check_and_add(scheduler: PopulationBasedTraining, tune_controller: Any, trial: Trial) -> None:
        if issubclass(trial.get_trainable_cls(), algorithm):
            _join(trial, scheduler._hyperparam_mutations)
        add(scheduler, tune_controller, trial)

    PopulationBasedTraining.on_trial_add = check_and_add


def _join(trial: Trial, mutations: Mapping[str, Any]) -> None:
    if trial.get_trainable_cls().get_default_config().update_from_dict(trial.config).settings().gate.enabled:
        raise InputError(
            "Population-based training copies the best trial's state into others. That would void its certificate: "
            "each copy is another try at the same gates, and each forgets the failures of the trial that it replaces. "
            'Use another scheduler, such as ASHA, or on a simulator set .training(gate={"enabled": False}).'
        )
    for key in map(".".join, flatten(mutations)):
        if key not in (*CHANGEABLE, *_RLLIB_NAMES):
            raise InputError(
                f"`{key}` cannot change within a run. A population can mutate {', '.join(_RLLIB_NAMES + CHANGEABLE)}."
            )
    _draw_unset(trial.config, mutations)
    trial.config["in_population"] = True


def _draw_unset(config: dict[str, Any], mutations: Mapping[str, Any]) -> None:
    """Tune draws only the keys that are missing at the top, and fails at its first exploit on any other."""
    for key, space in mutations.items():
        if config.get(key) is None:
            _fill_config(config, key, space)
        elif isinstance(space, Mapping):
            config[key] = dict(config[key])
            _draw_unset(config[key], space)
