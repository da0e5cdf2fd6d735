"""A policy's action mode: with its noise, or without."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.external import ExternalPolicy
from twbr_rllib.policies.gaussian import Array, GaussianPolicy
from twbr_rllib.policies.imported import ImportedPolicy, NetworkPolicy
from twbr_rllib.policies.residual import ResidualPolicy
from twbr_rllib.policies.scripted import ScriptedPolicy
from twbr_rllib.settings.task import DEFAULT_NOISE

ActionMode = Literal["stochastic", "deterministic"]


def without_noise(policy: Policy) -> Policy:
    """Another policy, with a hash of its own. One that has no such mode is returned as it is."""
    if isinstance(policy, GaussianPolicy):
        return replace(policy, deterministic=True)
    if isinstance(policy, ResidualPolicy):
        return replace(policy, prior=without_noise(policy.prior), noise=None, smoothness=0.0)
    return replace(policy, noise=0.0) if isinstance(policy, ImportedPolicy | ScriptedPolicy) else policy


def with_noise_scaled(policy: Policy, scale: float) -> Policy:
    """Our own policy with its σ multiplied by `scale`, which is positive. Any other is returned as it is."""
    if isinstance(policy, ResidualPolicy) and policy.noise is not None:
        return replace(policy, noise=np.float32(scale) * policy.noise)
    if not isinstance(policy, GaussianPolicy) or scale == 1:
        return policy
    low, high = policy.log_std_range
    return replace(policy, log_std_range=(low + math.log(scale), high + math.log(scale)))


def with_added_noise(policy: ResidualPolicy, share: float) -> ResidualPolicy:
    """White noise of that share of half the action range, in place of its own."""
    noise = (share * (policy.action_high - policy.action_low) / 2).astype(np.float32)
    return replace(policy, noise=noise if share and policy.correction else None, smoothness=0.0)


def exploring(policy: Policy) -> Policy:
    """With the noise that a learner starts from, though the policy may be deployed with none: its own, or some."""
    if isinstance(policy, GaussianPolicy):
        return replace(policy, deterministic=False)
    if isinstance(policy, NetworkPolicy) and policy.has_own_noise and policy.noise == 0:
        return replace(policy, noise=None)
    if isinstance(policy, ImportedPolicy | ScriptedPolicy) and policy.noise is not None:
        return replace(policy, noise=max(policy.noise, DEFAULT_NOISE))
    return policy


def action_mode(policy: Policy) -> ActionMode:
    match policy:
        case ResidualPolicy(noise=None):
            return action_mode(policy.prior)
        case GaussianPolicy(deterministic=True) | ImportedPolicy(noise=0) | ScriptedPolicy(noise=0) | ExternalPolicy():
            return "deterministic"
    return "stochastic"


def action_gap(ours: GaussianPolicy, theirs: Policy, observations: Array) -> float:
    """The RMS difference of their noiseless actions along one episode [T, O], as a share of half the action range."""
    acts = [without_noise(policy).start_episode(np.random.default_rng(0)) for policy in (ours, theirs)]
    first, second = (np.array([act(observation) for observation in observations]) for act in acts)
    return float(np.sqrt(np.square(2 * (first - second) / (ours.action_high - ours.action_low)).mean()))
