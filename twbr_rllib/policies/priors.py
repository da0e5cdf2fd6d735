"""Priors that come from outside, as opposed to those that we train. A file's format is found by its content."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from twbr_rllib.errors import InputError
from twbr_rllib.policies.action_range import range_problem, require_usable_range
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.external import ExternalPolicy
from twbr_rllib.policies.files import StoredPolicy, load_any_policy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.modes import with_added_noise, without_noise
from twbr_rllib.policies.obs_stats import HOW_TO_SAVE
from twbr_rllib.policies.residual import ResidualPolicy, controller_of, on_controller
from twbr_rllib.policies.sb3 import read_sb3, was_normalised
from twbr_rllib.policies.scripted import ScriptedPolicy
from twbr_rllib.policies.widening import read_for_history
from twbr_rllib.records.history import HistorySystem, present_system
from twbr_rllib.records.messages import System
from twbr_rllib.settings.paths import content_key, first_bytes
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.task import MAX_POLICY_BYTES, PriorSettings

_OURS, _SB3, _ONNX = "a twbr policy file", "a Stable-Baselines3 model", "an ONNX model"


def run_priors(settings: RunSettings, system: System, trained: Mapping[str, Policy]) -> dict[str, Policy]:
    """A deep run's priors by name, exactly as they are evaluated and deployed.

    A trained prior is left out unless `trained` has it, so that the others can be checked before any training.
    """
    priors: dict[str, Policy] = {}
    for name, prior in settings.priors.items():
        if prior.external and prior.path is None:
            priors[name] = ExternalPolicy(name, content_key("external", name))
        elif name in trained or not prior.is_trained:
            policy = trained[name] if prior.is_trained else load_prior(prior, system)
            require_usable_range(policy, name)
            priors[name] = without_noise(policy) if settings.gate.deterministic and _only_explores(prior) else policy
    return priors


def load_prior(prior: PriorSettings, system: System, *, default_noise: float = 0.0) -> Policy:
    """A scripted one needs the task's `code` loaded first.

    `default_noise` is added where `noise` is unset and a controller, a zip or an ONNX model has none of its own.
    """
    if prior.path is None:
        if prior.policy is None:
            raise InputError("An `external` controller cannot be played here. It serves as the prior of `twbr batch`.")
        noise = default_noise if prior.noise is None else prior.noise
        return ScriptedPolicy.named(prior.policy, noise, present_system(system))
    read = partial(_read_fitting, prior.path, prior, default_noise)
    policy = read_for_history(read, system) if isinstance(system, HistorySystem) else read(system)
    controller = controller_of(policy)
    if isinstance(controller, ExternalPolicy) and prior.policy is None and not prior.external:
        raise InputError(
            f"{prior.path} corrects the commands of your controller `{controller.name}`, which no file can hold. Name "
            f"that too, as in '{{path: {prior.path}, policy: \"module:object\"}}', or for `twbr batch` add "
            "`external: true`."
        )
    if not isinstance(controller, ExternalPolicy) and (prior.policy or prior.external):
        raise InputError(f"{prior.path} is a whole policy, and corrects no controller. Give only its path.")
    if prior.policy is None:
        return policy
    return on_controller(policy, ScriptedPolicy.named(prior.policy, 0.0, present_system(system)))


def prior_warning(prior: PriorSettings, system: System) -> str | None:
    """For a prior that has loaded."""
    if prior.path and not prior.obs_stats and _format(Path(prior.path)) == _SB3 and was_normalised(Path(prior.path)):
        return (
            f"{prior.path} was trained in a VecNormalize. If that scaled the observations, it acts wrongly without "
            f"`obs_stats`. {HOW_TO_SAVE}"
        )
    if prior.path and _format(Path(prior.path)) == _ONNX and (problem := range_problem(load_prior(prior, system))):
        return f"{prior.path} {problem}"
    return None


def _only_explores(prior: PriorSettings) -> bool:
    """Whether the prior's noise is left over from its training, and was chosen by nobody for deployment."""
    return prior.is_trained or (prior.noise is None and prior.path is not None and _format(Path(prior.path)) == _SB3)


def _format(path: Path) -> str:
    start = first_bytes(path)
    if path.stat().st_size > MAX_POLICY_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_POLICY_BYTES:,} bytes for a policy. Check the path.")
    if start[8:10] == b'{"':
        return _OURS
    if start.startswith(b"PK"):
        return _SB3
    if start.startswith(b"\x08"):  # the tag of a model's first field
        return _ONNX
    raise InputError(
        f"{path} is neither {_OURS}, {_SB3} nor {_ONNX}. Export the policy to ONNX, or wrap it as module:object."
    )


def _read_fitting(path: str, prior: PriorSettings, default_noise: float, system: System) -> StoredPolicy:
    policy = _read(Path(path), prior, system, default_noise)
    _require_fit(policy, system, path)
    return policy


def _read(path: Path, prior: PriorSettings, system: System, default_noise: float) -> StoredPolicy:
    found = _format(path)
    if prior.normalised_actions and found != _ONNX:
        raise InputError(f"{path} is {found}, which scales its own actions. Remove `normalised_actions`.")
    if found == _ONNX:
        from twbr_rllib.policies.onnx_file import read_onnx  # `onnx` is slow to load

        return read_onnx(path, prior, system, default_noise)
    if found == _SB3:
        return read_sb3(path, prior, default_noise)
    if prior.obs_stats is not None:
        raise InputError(f"{path} is {found}, which standardises its own observations. Remove `obs_stats`.")
    policy = load_any_policy(path)
    if isinstance(policy, ExternalPolicy):
        raise InputError(f"{path} only names your controller `{policy.name}`. Give that as `policy`, without a path.")
    if prior.noise is None:
        return policy
    if isinstance(policy, ResidualPolicy):
        return with_added_noise(policy, prior.noise)
    if not isinstance(policy, GaussianPolicy):
        return replace(policy, noise=prior.noise)
    if prior.noise > 0:
        raise InputError(f"{path} has noise of its own. Remove `noise` to keep that, or set it to 0 for none.")
    return replace(policy, deterministic=True)


def _require_fit(policy: StoredPolicy, system: System, path: str) -> None:
    assert not isinstance(policy, ExternalPolicy)
    sizes = policy.observation_size, len(policy.action_low)
    if sizes != (system.observation_size, system.action_size):
        raise InputError(
            f"{path} maps {sizes[0]} observations to {sizes[1]} actions, but the environment has "
            f"{system.observation_size} and {system.action_size}. Use a policy that was made for this environment, "
            "and give that the wrappers and the `history` that the policy was trained with."
        )
    if not np.allclose([policy.action_low, policy.action_high], [system.action_low, system.action_high]):
        raise InputError(
            f"{path} acts from {policy.action_low} to {policy.action_high}, but the environment from "
            f"{list(system.action_low)} to {list(system.action_high)}. Use a policy that was made for this "
            "environment, and give that the wrappers that the policy was trained with, such as RescaleAction."
        )
