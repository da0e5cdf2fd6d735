"""A system small enough to learn in a moment: x' = x + 0.1 · gain · a, with reward -x²."""

from functools import cache

import numpy as np
import torch

from twbr_rllib.learning.actors import snapshot
from twbr_rllib.learning.deep import DeepLearner
from twbr_rllib.learning.pretraining import train_model
from twbr_rllib.mismatch.catalog import build_filter
from twbr_rllib.nets.networks import ActorCritic
from twbr_rllib.records.messages import Hyperparameters, System, silent
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.learning import NetworkSettings
from twbr_rllib.settings.resolve import resolve_run

SYSTEM = System(observation_size=2, action_low=(-2.0, -2.0), action_high=(2.0, 2.0), max_episode_steps=50)
SETTINGS = {
    "env": "toy:make",
    "budget": 4000,
    "networks.hidden": [32],
    "learner.batch_size": 64,
    "learner.critic_warmup": 0,
    "learner.discount": 0.5,
    "learner.reward_scale": 1.0,
    "learner.critic_step_size": 3e-3,
    "learner.actor_step_size": 3e-3,
    "pretrain.cloning_updates": 300,
    "mismatch.hidden": [32, 32],
    "mismatch.pretrain_updates": 400,
}


def toy_settings(**overrides):
    return resolve_run(SETTINGS | {key.replace("__", "."): value for key, value in overrides.items()})


def toy_rows(count, seed, gain=lambda states: 1.0, policy=None):
    rng = np.random.default_rng(seed)
    states = rng.uniform(-1, 1, (count, 2)).astype(np.float32)
    actions = rng.uniform(-2, 2, (count, 2)).astype(np.float32) if policy is None else policy(states, rng)
    following = (states + 0.1 * gain(states) * actions).astype(np.float32)
    rewards = -np.square(states).sum(axis=1)
    return Transitions(states, actions, rewards, following, np.zeros(count, bool), np.ones(count, bool))


def toy_networks(seed=0, hidden=(32,), critics=2):
    networks = ActorCritic(SYSTEM, NetworkSettings(hidden=hidden, critics=critics))
    networks.initialise(torch.Generator().manual_seed(seed))
    return networks


def toy_learner(priors=None, **overrides):
    settings, offline, networks = toy_settings(**overrides), toy_rows(2000, seed=0), toy_networks()
    networks.scaling.fit(offline)
    model = cache(lambda: train_model(SYSTEM, settings.mismatch, 0, offline, silent))
    filter = build_filter(settings.replay, settings.mismatch, model, None)
    for_rollouts = model() if settings.replay.imagined_mass else None
    return DeepLearner(settings, offline, priors or {"prior": snapshot(networks)}, networks, filter, for_rollouts)


def toy_hyperparameters(**changes):
    usual = {"anchor": {"prior": 1.0}, "kl_weight": 0.001, "threshold": 0.08, "offline_mass": 1.0}
    return Hyperparameters(**usual | changes)
