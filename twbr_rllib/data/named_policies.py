"""The policy that a word on the command line names."""

import sys
from pathlib import Path
from typing import Any

from twbr_rllib.data.recipes import SKILLS, behaviour_prior, load_behaviour
from twbr_rllib.errors import InputError
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.priors import load_prior, prior_warning
from twbr_rllib.policies.uniform import UniformPolicy
from twbr_rllib.records.messages import System
from twbr_rllib.settings.plugins import did_you_mean
from twbr_rllib.settings.schema import validated
from twbr_rllib.settings.task import PriorSettings
from twbr_rllib.settings.yaml_text import parse_yaml

WORDS = (*SKILLS, "random")


def named_policy(
    name: str,
    env: str,
    system: System,
    *,
    deterministic: bool,
    noise: float | None,
    obs_stats: str | None = None,
    default_noise: float = 0.0,
) -> Policy:
    """`name` may also be a mapping in YAML, as under `priors`. `default_noise` is for a policy with no other noise."""
    if deterministic and noise is not None:
        raise InputError("Give either --noise or --deterministic, which is a noise of 0.")
    given = {"noise": 0.0 if deterministic else noise, "obs_stats": obs_stats}
    options = {key: value for key, value in given.items() if value is not None}
    if name == "random":
        if options:
            raise InputError("`random` has no deterministic mode, and takes no --noise or --obs-stats. Remove that.")
        return UniformPolicy(system)
    prior = validated(PriorSettings, _as_prior(name, env) | options)
    if prior.is_trained:
        raise InputError(f"{name} names no policy. Give it a `path` or a `policy`.")
    policy = (load_behaviour if name in SKILLS else load_prior)(prior, system, default_noise=default_noise)
    if warning := prior_warning(prior, system):
        print(f"Warning: {warning}", file=sys.stderr)
    return policy


def _as_prior(name: str, env: str) -> dict[str, Any]:
    if name in SKILLS:
        return behaviour_prior(env, name)
    if name.startswith("{") and name.endswith("}"):
        return parse_yaml(name, source="the policy")
    if Path(name).exists():
        return {"path": name}
    if ":" in name:
        return {"policy": name}
    raise InputError(
        f"There is no policy file {name}.{did_you_mean(name, WORDS)} Give a file, {', '.join(WORDS)}, or module:object."
    )
