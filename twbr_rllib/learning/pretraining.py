"""All that is learned from the offline data alone. It runs on the CPU, so every learner gets the same priors."""

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from twbr_rllib.learning.anchor import Anchor
from twbr_rllib.learning.cloning import clone
from twbr_rllib.learning.replay import ReplayBuffer, draw_pool
from twbr_rllib.learning.snapshots import snapshot
from twbr_rllib.learning.update import Updater
from twbr_rllib.mismatch.endings import failure_value, offline_failure_reward
from twbr_rllib.nets.actor_critic import ActorCritic
from twbr_rllib.nets.rows import PackedRows, Scaling
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.records.progress import ShowProgress
from twbr_rllib.records.system import System
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.learning import LearnerSettings, NetworkSettings, PretrainSettings
from twbr_rllib.settings.run import RunSettings

MAX_ROWS = 1_000_000  # a larger dataset is sampled down to this many
_UPDATES_A_ROUND = 250
_VALUE_ROWS = 1024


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


def fit_scaling(scaling: Scaling, offline: Transitions, seed: int) -> PackedRows:
    sample = draw_pool(offline, MAX_ROWS, np.random.default_rng(seed))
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
