"""Completes a run's settings, before its learner and its controller are built from them. It needs no torch."""

from collections.abc import Iterable
from pathlib import Path

from twbr_rllib.data.loading import load_offline, system_of
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.priors import run_priors
from twbr_rllib.records.messages import ShowProgress, silent
from twbr_rllib.residual.choice import is_residual
from twbr_rllib.settings.derived import derive, unset_keys
from twbr_rllib.settings.run import RunSettings


def with_derived(settings: RunSettings, cache_dir: Path, show: ShowProgress = silent) -> RunSettings:
    if settings.linear.enabled or not unset_keys(settings):
        return settings
    system = system_of(settings, cache_dir, show)
    priors = run_priors(settings, system, {}).values()
    if is_residual(settings, priors):
        return settings
    return derive(settings, system, load_offline(settings, cache_dir, show).transitions, layers_of(priors))


def layers_of(priors: Iterable[Policy]) -> tuple[int, ...]:
    """The hidden layers of the first that twbr trained in an earlier run, if there is one."""
    ours = (tuple(map(len, prior.biases[:-1])) for prior in priors if isinstance(prior, GaussianPolicy))
    return next(ours, ())
