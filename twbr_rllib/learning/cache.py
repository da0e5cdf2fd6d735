"""Pretraining's results, keyed by content and trained once however many trials ask at the same time."""

from dataclasses import dataclass
from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor

from twbr_rllib import __version__
from twbr_rllib.data.loading import Dataset
from twbr_rllib.learning.estimation import train_model
from twbr_rllib.learning.pretraining import PriorPlan, train_priors
from twbr_rllib.learning.snapshots import snapshot
from twbr_rllib.mismatch.model import DynamicsModel
from twbr_rllib.policies.files import load_policy, save_policy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.records.files import build_once
from twbr_rllib.records.progress import ShowProgress
from twbr_rllib.records.system import System
from twbr_rllib.settings.cache import content_key
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.task import TRAINED_PRIORS

# Raise it when pretraining or an entry's layout changes, so that older entries are not reused.
CACHE_VERSION = 2
_MODEL_SETTINGS = {"members", "hidden", "batch_size", "pretrain_updates", "pretrain_step_size"}


@dataclass(frozen=True)
class TrainedPriors:
    policies: dict[str, GaussianPolicy]
    networks: dict[str, Tensor]  # the offline actor-critic's `state_dict`


def cached_priors(plan: PriorPlan, dataset: Dataset, cache_dir: Path, show: ShowProgress) -> TrainedPriors:
    def store(folder: Path) -> None:
        cloned, networks = train_priors(plan, dataset.transitions, show)
        save_policy(cloned, folder / "cloned.safetensors")
        save_policy(snapshot(networks), folder / "offline.safetensors")
        save_file(networks.state_dict(), folder / "networks.safetensors")

    folder = build_once(cache_dir / "priors" / content_key(CACHE_VERSION, __version__, dataset.hash, plan), store)
    policies = {name: load_policy(folder / f"{name}.safetensors") for name in TRAINED_PRIORS}
    return TrainedPriors(policies, load_file(folder / "networks.safetensors"))


def cached_model(
    settings: RunSettings, system: System, dataset: Dataset, cache_dir: Path, show: ShowProgress
) -> DynamicsModel:
    mismatch, seed = settings.mismatch, settings.pretrain.seed

    def store(folder: Path) -> None:
        model = train_model(system, mismatch, seed, dataset.transitions, show)
        save_file(model.state_dict(), folder / "model.safetensors")

    plan = (system, seed, mismatch.model_dump(include=_MODEL_SETTINGS))
    folder = build_once(cache_dir / "dynamics" / content_key(CACHE_VERSION, __version__, dataset.hash, plan), store)
    return DynamicsModel.restored(system, mismatch, load_file(folder / "model.safetensors"))
