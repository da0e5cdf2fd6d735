"""Wires a run's settings to its learner."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import torch

from twbr_rllib.data.loading import Dataset, load_offline, system_of
from twbr_rllib.learning.deep import DeepLearner
from twbr_rllib.learning.pretraining import PriorPlan, TrainedPriors, cached_model, cached_priors
from twbr_rllib.linear.assembly import build_linear_learner
from twbr_rllib.linear.learner import LinearLearner
from twbr_rllib.mismatch.catalog import build_filter
from twbr_rllib.mismatch.ensemble import DynamicsModel
from twbr_rllib.mismatch.weights import Filter
from twbr_rllib.nets.networks import ActorCritic
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.priors import run_priors
from twbr_rllib.records.messages import ShowProgress, System, silent
from twbr_rllib.residual.choice import is_residual, within_limits
from twbr_rllib.residual.learner import ResidualLearner
from twbr_rllib.settings.run import RunSettings


@dataclass(frozen=True)
class Prepared:
    system: System
    dataset: Dataset
    priors: Mapping[str, Policy]
    trained: TrainedPriors | None
    filter: Filter | None  # None for a method that scores no rows
    model: DynamicsModel | None = None  # for rollouts


def prepare(
    settings: RunSettings, cache_dir: Path, show: ShowProgress = silent, device: str | torch.device = "cpu"
) -> Prepared:
    """All that comes before the first step on the target, from the cache or into it."""
    system, dataset = system_of(settings, cache_dir, show), load_offline(settings, cache_dir, show)
    given = run_priors(settings, system, {})  # what cannot serve is refused before any training
    device = "cpu" if is_residual(settings, given.values()) else device
    # First, so that another method's trial can train the priors meanwhile.
    model = cache(lambda: cached_model(settings, system, dataset, cache_dir, show).to(device))
    filter = build_filter(settings.replay, settings.mismatch, model, settings)
    for_rollouts = model() if settings.replay.imagined_mass else None
    return Prepared(system, dataset, *prepare_priors(settings, system, dataset, cache_dir, show), filter, for_rollouts)


def prepare_priors(
    settings: RunSettings, system: System, dataset: Dataset, cache_dir: Path, show: ShowProgress
) -> tuple[dict[str, Policy], TrainedPriors | None]:
    """As they are played. Nothing is trained where a correction is learned for the user's own priors alone."""
    priors, trained = run_priors(settings, system, {}), None
    if not is_residual(settings, priors.values()) or len(priors) < len(settings.priors):
        trained = cached_priors(PriorPlan.of(settings, system), dataset, cache_dir, show)
        priors = run_priors(settings, system, trained.policies)
    return within_limits(priors, settings.limits, system, dataset.columns), trained


def build_learner(
    settings: RunSettings,
    cache_dir: Path,
    *,
    networks: ActorCritic | None = None,
    device: str | torch.device = "cpu",
    show: ShowProgress = silent,
) -> DeepLearner | ResidualLearner | LinearLearner:
    if settings.linear.enabled:
        return build_linear_learner(settings, cache_dir, show)
    return learner_of(settings, prepare(settings, cache_dir, show, device), networks, device)


def learner_of(
    settings: RunSettings, prepared: Prepared, networks: ActorCritic | None = None, device: str | torch.device = "cpu"
) -> DeepLearner | ResidualLearner:
    """A learner of a whole policy starts from the pretrained critics, and trains `networks` in place if given."""
    system, rows = prepared.system, prepared.dataset.transitions
    if is_residual(settings, prepared.priors.values()):
        whole = (networks or ActorCritic(system, settings.networks)).to("cpu")
        return cast(
            ResidualLearner,
            _AsStored(
                ResidualLearner(settings, system, rows, prepared.priors, prepared.filter),
                partial(DeepLearner, settings, rows, prepared.priors, whole, prepared.filter),
            ),
        )
    assert prepared.trained is not None
    networks = (networks or ActorCritic(system, settings.networks)).to(device)
    networks.load_state_dict(prepared.trained.networks)
    return DeepLearner(settings, rows, prepared.priors, networks, prepared.filter, prepared.model)


class _AsStored:
    """A correction's learner. But format version 1 trained a copy of the prior, and such a run goes on with that."""

    def __init__(self, residual: ResidualLearner, of_a_copy: Callable[[], DeepLearner]) -> None:
        self._residual, self._of_a_copy = residual, of_a_copy
        self._learner: ResidualLearner | DeepLearner = residual

    def __getattr__(self, name: str) -> Any:
        return getattr(self._learner, name)

    def set_state(self, state: dict[str, Any]) -> None:
        self._learner = self._residual if "episodes" in state else self._of_a_copy()
        self._learner.set_state(state)
