"""Priors that come from outside, as opposed to those that we train."""

import numpy as np

from twbr_rllib.errors import InputError
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.files import load_policy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.scripted import ScriptedPolicy
from twbr_rllib.records.system import System
from twbr_rllib.settings.task import PriorSettings


def load_prior(prior: PriorSettings, system: System) -> Policy:
    """The prior exactly as it is evaluated and deployed. A scripted one needs the task's `code` loaded first."""
    if prior.policy is not None:
        return ScriptedPolicy.named(prior.policy, prior.noise, system)
    if prior.path is None:
        raise ValueError("A prior with neither a path nor a policy is trained, not loaded.")
    policy = load_policy(prior.path)
    _require_fit(policy, system, prior.path)
    return policy


def _require_fit(policy: GaussianPolicy, system: System, path: str) -> None:
    sizes = len(policy.observation_mean), len(policy.action_low)
    if sizes != (system.observation_size, system.action_size):
        raise InputError(
            f"{path} maps {sizes[0]} observations to {sizes[1]} actions, but the environment has "
            f"{system.observation_size} and {system.action_size}. Use a policy that was made for this environment."
        )
    if not np.allclose([policy.action_low, policy.action_high], [system.action_low, system.action_high]):
        raise InputError(
            f"{path} acts from {policy.action_low} to {policy.action_high}, but the environment from "
            f"{list(system.action_low)} to {list(system.action_high)}. Use a policy that was made for this environment."
        )
