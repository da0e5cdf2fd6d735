"""What is learned from the offline data alone: the two priors, and the dynamics model.

It runs on the CPU, so every learner gets the same result, and is cached by content, so concurrent trials train it once.
"""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from twbr_rllib import __version__
from twbr_rllib.data.loading import Dataset
from twbr_rllib.learning.actors import clone, snapshot
from twbr_rllib.learning.gradients import Anchor
from twbr_rllib.learning.replay import ReplayBuffer, draw_indices, draw_pool, episodes_of
from twbr_rllib.learning.update import Updater
from twbr_rllib.mismatch.endings import failure_value, offline_failure_reward
from twbr_rllib.mismatch.ensemble import DynamicsModel
from twbr_rllib.mismatch.pretraining import pretrain
from twbr_rllib.nets.networks import ActorCritic
from twbr_rllib.nets.rows import PackedRows, Scaling
from twbr_rllib.policies.files import load_policy, save_policy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.records.files import build_once
from twbr_rllib.records.messages import ShowProgress, System
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.learning import LearnerSettings, NetworkSettings, PretrainSettings
from twbr_rllib.settings.paths import content_key
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.task import TRAINED_PRIORS
from twbr_rllib.settings.transfer import MismatchSettings

_MAX_ROWS = 1_000_000  # a larger dataset is sampled down to this many
_UPDATES_A_ROUND = 250
_VALUE_ROWS = 1024

# Raise it when pretraining or an entry's layout changes, so that older entries are not reused.
CACHE_VERSION = 3
_MODEL_SETTINGS = {"members", "hidden", "batch_size", "pretrain_updates", "pretrain_step_size"}


@dataclass(frozen=True)
class PriorPlan:
    """Exactly the settings that the trained priors depend on, so that a sweep over any other shares them."""

    system: System
    networks: NetworkSettings
    pretrain: PretrainSettings
    discount: float
    reward_scale: float

    @classmethod
    def of(cls, settings: RunSettings, system: System) -> Self:
        learner = settings.learner
        return cls(system, settings.networks, settings.pretrain, learner.discount, learner.reward_scale)


@dataclass(frozen=True)
class TrainedPriors:
    policies: dict[str, GaussianPolicy]
    networks: dict[str, Tensor]  # the offline actor-critic's `state_dict`


def train_priors(plan: PriorPlan, offline: Transitions, show: ShowProgress) -> tuple[GaussianPolicy, ActorCritic]:
    """The cloned policy, and the offline actor with its critics."""
    pretrain, generator = plan.pretrain, torch.Generator().manual_seed(plan.pretrain.seed)
    networks = ActorCritic(plan.system, plan.networks)
    networks.initialise(generator)
    rows = fit_scaling(networks.scaling, offline, pretrain.seed)
    updates = pretrain.cloning_updates
    show("Cloning the data", 0, updates)
    clone(
        networks.actor,
        rows.observations,
        rows.actions,
        noise=pretrain.action_noise,
        updates=updates,
        generator=generator,
    )
    show("Cloning the data", updates, updates)
    cloned = snapshot(networks)
    _improve_offline(networks, plan, rows, offline_failure_reward(offline), show)
    return cloned, networks


def train_model(
    system: System, settings: MismatchSettings, seed: int, offline: Transitions, show: ShowProgress
) -> DynamicsModel:
    """The dynamics model. Its rows are scaled as the learner's are, since both fit the scaling with `seed`."""
    rows, starts = fit_scaling(Scaling(system), offline, seed), offline.episode_starts()
    episodes = episodes_of(draw_indices(len(offline), _MAX_ROWS, np.random.default_rng(seed)), starts)
    model = DynamicsModel(system, settings, len(starts))
    pretrain(model, rows, episodes, settings, torch.Generator().manual_seed(seed), show)
    return model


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


def fit_scaling(scaling: Scaling, offline: Transitions, seed: int) -> PackedRows:
    sample = draw_pool(offline, _MAX_ROWS, np.random.default_rng(seed))
    scaling.fit(sample)
    return scaling.pack(sample)


def _improve_offline(
    networks: ActorCritic, plan: PriorPlan, rows: PackedRows, failure_reward: float, show: ShowProgress
) -> None:
    """TD3+BC (Fujimoto and Gu, 2021), with the KL divergence from the cloned policy as its cloning term."""
    pretrain, updates = plan.pretrain, plan.pretrain.offline_updates
    subset = 2 if plan.networks.critics > 2 else None  # the minimum of many critics would sink without end
    settings = LearnerSettings(
        discount=plan.discount, reward_scale=plan.reward_scale, critic_warmup=updates // 4, critic_subset=subset
    )
    replay = ReplayBuffer(plan.system, pool_rows=0, online_rows=len(rows), device=rows.packed.device)
    replay.add_online(rows)
    ending = failure_value(failure_reward, discount=plan.discount)
    replay.online.rewards.add_(1 - rows.continues, alpha=plan.discount * ending)
    updater = Updater(networks, settings, pretrain.seed)
    anchor = Anchor([copy.deepcopy(networks.actor)])
    # Between Gaussians of equal σ, the mean squared distance is this multiple of the KL divergence.
    distance_per_kl = 2 * pretrain.action_noise**2 / plan.system.action_size
    probe = rows[:: max(1, len(rows) // _VALUE_ROWS)].state_actions
    for done in range(0, updates, _UPDATES_A_ROUND):
        with torch.no_grad():
            value_size = float(networks.critics(probe).abs().mean())
        count = min(_UPDATES_A_ROUND, updates - done)
        updater.run(count, replay, anchor, kl_weight=distance_per_kl * value_size / pretrain.value_weight)
        show("Training the offline policy", done + count, updates)
