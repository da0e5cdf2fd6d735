from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from tests.learning.toy import SYSTEM, toy_hyperparameters, toy_learner, toy_networks, toy_rows, toy_settings
from twbr_rllib.learning.actors import fix_noise, load_policy_into, snapshot
from twbr_rllib.learning.pretraining import train_model
from twbr_rllib.learning.replay import ReplayBuffer
from twbr_rllib.learning.rollouts import MOST_ROWS, Rollouts
from twbr_rllib.nets.networks import Gaussian
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.records.messages import silent

OFFLINE = toy_rows(2000, seed=0)


@cache
def pretrained():
    return train_model(SYSTEM, toy_settings().mismatch, 0, OFFLINE, silent)


def imagined(*rounds, threshold=0.14):
    """After adapting to each round's rows in turn. Gives the scaling too."""
    networks = toy_networks()
    networks.scaling.fit(OFFLINE)
    fix_noise(networks.actor, 0.5)
    rollouts, packed = Rollouts(toy_settings(), OFFLINE, networks, pretrained()), []
    for rows in rounds:
        packed.append(networks.scaling.pack(rows).packed)
        rollouts.adapt(online := PackedRows(torch.cat(packed), 2))
    return rollouts.imagine(online, threshold, torch.Generator().manual_seed(0)), networks.scaling


def test_rollouts_follow_the_targets_motor_although_every_old_row_has_it_reversed():
    rows, scaling = imagined(toy_rows(1500, 1, lambda states: -1))
    moves = (rows.next_observations - rows.observations) * scaling.observation_std
    assert len(rows) > 0.8 * MOST_ROWS
    assert (moves + 0.1 * scaling.from_unit(rows.actions)).abs().median() < 0.01  # a move is about 0.1


def test_a_model_that_misses_the_newest_rows_earns_no_weight():
    usual, reversed_motor = toy_rows(1500, 1), toy_rows(500, 2, lambda states: -1)
    assert len(imagined(usual, toy_rows(500, 2))[0]) > 0.8 * MOST_ROWS
    assert len(imagined(usual, reversed_motor)[0]) < 0.01 * MOST_ROWS


def test_a_reward_that_the_model_cannot_predict_earns_no_weight():
    rows = toy_rows(1500, 1)
    assert not len(imagined(replace(rows, rewards=np.random.default_rng(0).permutation(rows.rewards)))[0])


def test_too_few_online_rows_give_no_rollout():
    assert not len(imagined(toy_rows(50, 1))[0])


def test_a_rollout_ends_where_real_episodes_do():
    real = toy_rows(1500, 1)
    has_ended = real.next_observations[:, 0] > 0.9
    real = replace(real, terminations=has_ended, truncations=~has_ended)
    networks = toy_networks()
    networks.scaling.fit(real)
    rollouts, online = Rollouts(toy_settings(), real, networks, pretrained()), networks.scaling.pack(real)
    rollouts.adapt(online)
    rows = rollouts.imagine(online, 1.0, torch.Generator().manual_seed(0))
    first = (rows.next_observations * networks.scaling.observation_std + networks.scaling.observation_mean)[:, 0]
    assert rows.continues[first > 0.95].mean() < 0.05
    assert rows.continues[first < 0.8].mean() > 0.99


def test_batches_estimate_the_weighted_sum_of_the_three_sources_means():
    replay = ReplayBuffer(SYSTEM, pool_rows=4, online_rows=10, imagined_rows=20, device=torch.device("cpu"))
    replay.add_online(PackedRows(torch.full((10, 8), 1.0), 2))
    replay.set_pool(PackedRows(torch.full((4, 8), 10.0), 2))
    replay.set_weights(torch.full((4,), 0.5))
    replay.set_imagined(PackedRows(torch.full((7, 8), 100.0), 2), mass=3.0)
    [indices] = replay.draw(1, 90, 1.0, torch.Generator())
    rewards = replay.batch(indices, charges=torch.zeros(14)).rewards
    assert rewards.tolist() == [1] * 20 + [100] * 60 + [10] * 10
    assert rewards @ replay.row_weights(90, 1.0) == pytest.approx(1 + 3 * 100 + 0.5 * 10)


def test_the_kl_term_pulls_toward_the_policy_that_played_well_with_the_priors_own_noise():
    fix_noise((quiet := toy_networks()).actor, 0.12)
    learner, other = toy_learner({"prior": snapshot(quiet)}), toy_learner()
    rows = toy_rows(500, 1)
    other.observe(rows, failed=False)
    other.learn(300, toy_hyperparameters(kl_weight=0))
    learner.observe(rows, failed=False)
    well, prior = (replace(each, deterministic=True) for each in (other.candidate(), learner.priors()["prior"]))
    learner.learn(600, toy_hyperparameters(kl_weight=100, played_well=well))
    ours = replace(learner.candidate(), deterministic=True).act(rows.observations, None)
    near, far = (np.abs(ours - policy.act(rows.observations, None)).mean() for policy in (well, prior))
    assert near < far / 10
    load_policy_into(networks := toy_networks(), learner.candidate())
    noise = Gaussian.from_head(networks.actor(torch.tensor(rows.observations))[0]).log_std.exp()
    assert noise.median().item() == pytest.approx(0.12, rel=0.1)
