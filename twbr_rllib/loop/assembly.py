"""Wires a run's settings to its learner."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from twbr_rllib.data.loading import Dataset, load_offline, system_of
from twbr_rllib.learning.deep import DeepLearner
from twbr_rllib.learning.pretraining import PriorPlan, TrainedPriors, cached_model, cached_priors
from twbr_rllib.linear.assembly import build_linear_learner
from twbr_rllib.linear.learner import LinearLearner
from twbr_rllib.mismatch.catalog import build_filter
from twbr_rllib.mismatch.weights import Filter
from twbr_rllib.nets.networks import ActorCritic
from twbr_rllib.policies.priors import run_priors
from twbr_rllib.records.messages import ShowProgress, System, silent
from twbr_rllib.settings.run import RunSettings


@dataclass(frozen=True)
class Prepared:
    system: System
    dataset: Dataset
    trained: TrainedPriors
    filter: Filter | None  # None for a method that scores no rows


def prepare(
    settings: RunSettings, cache_dir: Path, show: ShowProgress = silent, device: str | torch.device = "cpu"
) -> Prepared:
    """All that comes before the first step on the target, from the cache or into it."""
    system = system_of(settings, cache_dir, show)
    dataset = load_offline(settings, cache_dir, show)
    # First, so that another method's trial can train the priors meanwhile.
    model = partial(cached_model, settings, system, dataset, cache_dir, show)
    filter = build_filter(settings.replay, settings.mismatch, lambda: model().to(device), settings)
    trained = cached_priors(PriorPlan.of(settings, system), dataset, cache_dir, show)
    return Prepared(system, dataset, trained, filter)


def build_learner(
    settings: RunSettings,
    cache_dir: Path,
    *,
    networks: ActorCritic | None = None,
    device: str | torch.device = "cpu",
    show: ShowProgress = silent,
) -> DeepLearner | LinearLearner:
    """A deep learner starts from the pretrained critics, and trains `networks` in place if they are given."""
    if settings.linear.enabled:
        return build_linear_learner(settings, cache_dir, show)
    prepared = prepare(settings, cache_dir, show, device)
    system = prepared.system
    networks = (networks or ActorCritic(system, settings.networks)).to(device)
    networks.load_state_dict(prepared.trained.networks)
    priors = run_priors(settings, system, prepared.trained.policies)
    return DeepLearner(settings, prepared.dataset.transitions, priors, networks, prepared.filter)
