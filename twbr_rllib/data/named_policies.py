"""The policy that a word on the command line names."""

from dataclasses import replace
from pathlib import Path

from twbr_rllib.data.recipes import SKILLS, behaviour_file
from twbr_rllib.errors import InputError
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.priors import load_prior
from twbr_rllib.policies.scripted import ScriptedPolicy
from twbr_rllib.policies.uniform import UniformPolicy
from twbr_rllib.records.system import System
from twbr_rllib.settings.plugins import did_you_mean
from twbr_rllib.settings.task import PriorSettings
from twbr_rllib.settings.validation import validated

WORDS = (*SKILLS, "random")


def named_policy(name: str, env: str, system: System, *, deterministic: bool, noise: float | None) -> Policy:
    policy = UniformPolicy(system) if name == "random" else load_prior(_as_prior(name, env, noise), system)
    if noise is not None and (deterministic or not isinstance(policy, ScriptedPolicy)):
        raise InputError("--noise is for a scripted module:object, without --deterministic. Remove it.")
    if not deterministic:
        return policy
    if isinstance(policy, GaussianPolicy):
        return replace(policy, deterministic=True)
    if isinstance(policy, ScriptedPolicy):
        return replace(policy, noise=0.0)
    raise InputError(f"`{name}` has no deterministic mode. Remove --deterministic.")


def action_mode(policy: Policy) -> str:
    if isinstance(policy, ScriptedPolicy):
        return "stochastic" if policy.noise else "deterministic"
    return "deterministic" if isinstance(policy, GaussianPolicy) and policy.deterministic else "stochastic"


def _as_prior(name: str, env: str, noise: float | None) -> PriorSettings:
    if name in SKILLS:
        return PriorSettings(path=str(behaviour_file(env, name)))
    if Path(name).exists():
        return PriorSettings(path=name)
    if ":" in name:
        return validated(PriorSettings, {"policy": name} | ({} if noise is None else {"noise": noise}))
    raise InputError(
        f"There is no policy file {name}.{did_you_mean(name, WORDS)} Give a file, {', '.join(WORDS)}, or module:object."
    )
