"""Wires a run's settings to a linear learner."""

from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from twbr_rllib.data.loading import load_offline
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.errors import InputError
from twbr_rllib.linear.beds import Bed
from twbr_rllib.linear.features import Features, NamedFeatures, TableFeatures, indices_as_actions
from twbr_rllib.linear.files import is_linear_policy, load_linear_policy
from twbr_rllib.linear.learner import LinearLearner
from twbr_rllib.linear.ridge import Array
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.priors import load_prior
from twbr_rllib.records.messages import ShowProgress, System, silent
from twbr_rllib.settings.linear import LinearSettings
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.task import PriorSettings
from twbr_rllib.settings.transfer import EstimatorSettings


def build_linear_learner(settings: RunSettings, cache_dir: Path, show: ShowProgress = silent) -> LinearLearner:
    _refuse_unsupported(settings)
    with make_env(settings) as env:
        system, features = describe(env), features_for(env, settings.linear)
    given = {name: _load(prior, system, features) for name, prior in settings.priors.items() if not prior.is_trained}
    return LinearLearner(settings, features, load_offline(settings, cache_dir, show).transitions, given)


def check_linear(settings: RunSettings, cache_dir: Path, show: ShowProgress = silent) -> list[Policy]:
    """Builds the learner, which is quick and meets every refusal, and gives the priors that came from outside."""
    priors = build_linear_learner(settings, cache_dir, show).priors()
    return [priors[name] for name, prior in settings.priors.items() if not prior.is_trained]


def features_for(env: gymnasium.Env, settings: LinearSettings) -> Features:
    """For an environment from `make_env`."""
    states, actions = env.get_wrapper_attr("own_spaces")
    if settings.features is not None:
        choices = _choices(actions, describe(env), settings)
        return NamedFeatures(settings.features, settings.state_features, choices, isinstance(actions, Discrete))
    if isinstance(env.unwrapped, Bed):
        return env.unwrapped.mdp.features
    if isinstance(states, Discrete) and isinstance(actions, Discrete):
        return TableFeatures.one_hot(int(states.n), int(actions.n))
    raise InputError(
        "One-hot features need Discrete observations and actions. Set linear.features to your own module:function."
    )


def _refuse_unsupported(settings: RunSettings) -> None:
    replay, mismatch, certified = settings.replay, settings.mismatch, settings.linear.radius == "certified"
    refusals = {
        "a mixture of priors, which is not linear. Set prior_choice.blend to product": (
            settings.prior_choice.blend == "mixture"
        ),
        "your own replay.weight. Choose a built-in one": replay.weight.is_users_own,
        "learner.loss_term, since it takes no gradient steps. Remove it": settings.learner.loss_term is not None,
        "replay.reward. To filter on rewards, set linear.reward_bound": replay.reward != "trust",
        "mismatch.estimator, since it has its own certificate. Remove it": mismatch.estimator != EstimatorSettings(),
        "replay.adaptive. Choose a fixed replay.threshold": replay.adaptive,
        "replay.imagined_mass. It has no model to roll out": replay.imagined_mass,
        "kl.anchor: moving. Choose prior": settings.kl.anchor == "moving",
        "mismatch.half_life. Set mismatch.window": mismatch.half_life is not None,
        "mismatch.window with the certified radius, which would not hold. Remove one": certified and mismatch.window,
    }
    for refusal, applies in refusals.items():
        if applies:
            raise InputError(f"The linear learner does not take {refusal}.")


def _choices(space: gymnasium.Space, system: System, settings: LinearSettings) -> Array:
    if isinstance(space, Discrete):
        if settings.actions:
            raise InputError("linear.actions is for a Box action space, and this one is Discrete. Remove it.")
        return indices_as_actions(int(space.n))
    low, high = system.action_low, system.action_high
    if {len(action) for action in settings.actions} == {system.action_size}:
        choices = np.array(settings.actions)
        if np.all((low <= choices.astype(np.float32)) & (choices.astype(np.float32) <= high)):
            return choices
    raise InputError(f"List the actions to choose from in linear.actions, each between {list(low)} and {list(high)}.")


def _load(prior: PriorSettings, system: System, features: Features) -> Policy:
    if prior.path is not None and is_linear_policy(prior.path):
        if prior != PriorSettings(path=prior.path):
            raise InputError(f"{prior.path} is a linear policy, which runs as it was saved. Give only its `path`.")
        return load_linear_policy(prior.path, features)
    return load_prior(prior, system)
