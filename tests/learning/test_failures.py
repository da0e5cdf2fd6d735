"""Each step costs 1, and a positive first action ends the episode. At a discount of a half, going on is worth -2.

Ending is worth -1 if it is free, and -1 + ½ · (-4) = -3 if each later step is worth -2.
"""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.learning.toy import SYSTEM, toy_hyperparameters, toy_learner, toy_networks, toy_rows, toy_settings
from twbr_rllib.learning.actors import snapshot
from twbr_rllib.learning.deep import DeepLearner
from twbr_rllib.learning.pretraining import PriorPlan, train_priors
from twbr_rllib.records.messages import silent

STATES = toy_rows(200, seed=9).observations


def costly(count, seed, ends=lambda rows: rows.actions[:, 0] > 0, cost=1.0):
    """Each row is an episode of its own."""
    rows = toy_rows(count, seed)
    return replace(rows, rewards=np.full(count, -cost, np.float32), terminations=ends(rows), truncations=~ends(rows))


def built(offline, method="online_only", **overrides):
    networks = toy_networks()
    networks.scaling.fit(offline)
    settings = toy_settings(method=method, learner__polyak=0.05, **overrides)
    return DeepLearner(settings, offline, {"prior": snapshot(networks)}, networks, None), networks


def show(learner, rows, fails=lambda row: True):
    for row in (rows[index : index + 1] for index in range(len(rows))):
        learner.observe(row, failed=bool(row.terminations[0]) and fails(row))


def train(learner, updates, **changes):
    return learner.reweigh(toy_hyperparameters(**changes)), learner.learn(updates, toy_hyperparameters(**changes))


def value(networks, first_action, states=STATES):
    actions = torch.tensor([first_action, 0.0]).expand(len(states), 2)
    with torch.no_grad():
        return float(networks.q_values(torch.tensor(states), actions).mean())


def share_that_ends(policy):
    return np.mean(replace(policy, deterministic=True).act(STATES, None)[:, 0] > 0)


@pytest.mark.parametrize("step", ["fast", "reference"])
@pytest.mark.parametrize(("failure_reward", "failed", "worth"), [(-2, True, -3), (0, True, -1), (-2, False, -1)])
def test_the_actor_ends_its_costs_unless_that_is_a_failure_and_is_charged(step, failure_reward, failed, worth):
    learner, networks = built(costly(100, 0), learner__step=step, learner__reward_scale=0.5, learner__critic_warmup=200)
    edge = np.random.default_rng(0).uniform(-1.5, 1, 2000)  # blurred, or the actor would have no slope to follow
    show(learner, costly(2000, 1, lambda rows: rows.actions[:, 0] > edge), lambda row: failed)
    train(learner, 500, failure_reward=failure_reward)
    assert value(networks, 1.6) == pytest.approx(0.5 * worth, abs=0.1)
    assert share_that_ends(learner.candidate()) == pytest.approx(float(worth > -2), abs=0.05)


def test_the_reported_errors_count_the_charge():
    learner, _ = built(costly(100, 0))
    show(learner, costly(1000, 1))
    _, losses = train(learner, 500, failure_reward=-2)
    assert max(losses.critic_loss, losses.td_drift) < 0.2  # without it, half the rows would be off by 2


def test_an_offline_ending_is_judged_as_the_nearest_online_one_was():
    learner, networks = built(costly(2000, 0), method="naive")
    show(learner, costly(60, 1), lambda row: row.next_observations[0, 0] > 0)
    train(learner, 700, failure_reward=-2, offline_mass=30)
    left, right = (STATES[side * STATES[:, 0] > 0.4] for side in (-1, 1))
    assert (value(networks, 1.2, left), value(networks, 1.2, right)) == pytest.approx((-1, -3), abs=0.25)


@pytest.mark.parametrize(("ends_above", "worth"), [(0.5, -3), (-0.5, -1)])
def test_before_any_online_ending_offline_ones_are_failures_if_they_are_a_minority(ends_above, worth):
    learner, networks = built(costly(2000, 0, lambda rows: rows.actions[:, 0] > ends_above), method="naive")
    online = costly(200, 1)
    show(learner, online[online.actions[:, 0] < -1])
    train(learner, 500, failure_reward=-2)
    assert value(networks, 1.4) == pytest.approx(worth, abs=0.2)


@pytest.mark.parametrize(("ends_above", "cost", "worth"), [(0.5, 1, -3), (-0.5, 1, -1), (0.5, -1, 1)])
def test_pretraining_charges_rare_endings_at_twice_the_mean_cost(ends_above, cost, worth):
    rows = costly(2000, 0, lambda rows: rows.actions[:, 0] > ends_above, cost)
    plan = PriorPlan.of(toy_settings(pretrain__offline_updates=800, pretrain__cloning_updates=50), SYSTEM)
    assert value(train_priors(plan, rows, silent)[1], 1.4) == pytest.approx(worth, abs=0.2)


def test_the_estimator_sees_rewards_without_the_charge():
    overlaps = []
    for failure_reward in (0, -50):
        learner, rows = toy_learner(replay__reward="filter", replay__refresh_every=100), toy_rows(600, 1)
        for half in (rows[:300], rows[300:]):
            show(learner, replace(half, terminations=half.actions[:, 0] > 0))
            overlap, _ = train(learner, 2, failure_reward=failure_reward)
        overlaps.append(overlap)
    assert overlaps[0] == overlaps[1]
    assert overlaps[0].admit_rate > 0.5


def test_the_critics_error_on_new_rows_counts_the_charge():
    """Only the new rows end. Their error is then nearly all the charge, so the tolerance grows in step with it."""

    def tolerance(failure_reward):
        learner = toy_learner(replay__adaptive=True)
        learner.observe(toy_rows(500, 1), failed=False)
        train(learner, 10)
        show(learner, costly(200, 2, lambda rows: np.arange(len(rows)) % 2 == 0))
        return learner.reweigh(toy_hyperparameters(failure_reward=failure_reward)).tolerance

    assert tolerance(-2000) == pytest.approx(2 * tolerance(-1000), rel=0.01)


def test_a_restored_learner_knows_which_endings_were_successes():
    (original, _), (restored, _) = built(costly(100, 0)), built(costly(100, 0))
    show(original, costly(100, 1), lambda row: row.next_observations[0, 0] > 0)
    restored.set_state(pickle.loads(pickle.dumps(original.get_state())))
    assert train(restored, 10, failure_reward=-2) == train(original, 10, failure_reward=-2)
