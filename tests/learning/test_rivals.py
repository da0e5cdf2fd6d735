import math

import numpy as np
import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from tests.learning.test_deep import STATES, iterate, mean_actions, reversed_motor
from tests.learning.toy import toy_learner, toy_networks, toy_rows, toy_settings
from twbr_rllib.control.schedule import Schedule
from twbr_rllib.errors import InputError
from twbr_rllib.learning.actors import fix_noise
from twbr_rllib.learning.fast_gradients import FastGradients
from twbr_rllib.learning.gradients import Anchor, ExtraTerms
from twbr_rllib.learning.replay import ReplayBuffer
from twbr_rllib.learning.rivals import DynamicsAwareCql
from twbr_rllib.learning.terms import Update
from twbr_rllib.nets.networks import Gaussian
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.settings.learning import LearnerSettings

HEAD, NOISE = torch.randn(2, 5, 4, generator=torch.Generator().manual_seed(0))
NOISE = NOISE[:, :2]


def terms(critics=2, **settings):
    return ExtraTerms(toy_networks(critics=critics), LearnerSettings(reward_scale=0.5, **settings))


def torchs_log_density():
    policy = Gaussian.from_head(HEAD.double())
    squashed = TransformedDistribution(Normal(policy.mean, policy.log_std.exp()), TanhTransform())
    return squashed.log_prob(policy.sample(NOISE.double()).tanh()).sum(dim=-1).float()


def test_the_squashed_density_is_torchs_own():
    torch.testing.assert_close(Gaussian.from_head(HEAD).squashed_log_density(NOISE), torchs_log_density())


@pytest.mark.parametrize("in_targets", [True, False])
def test_soft_targets_subtract_the_scaled_temperature_times_the_log_density(in_targets):
    values = terms(entropy={"temperature": 4, "in_targets": in_targets}).next_values(torch.ones(2, 5), HEAD, NOISE)
    torch.testing.assert_close(values[0], 1 - 2 * in_targets * torchs_log_density())


def test_each_target_draws_another_pair_of_critics():
    extra, generator, pairs = terms(critics=4, critic_subset=2), torch.Generator().manual_seed(0), set()
    for _ in range(100):
        extra.draw_critics(generator)
        pairs.add(frozenset(extra.next_values(torch.arange(4), HEAD, NOISE).tolist()))
    assert len(pairs) == math.comb(4, 2)
    assert all(len(pair) == 2 for pair in pairs)


def test_cloning_weighs_the_offline_rows_distance_by_the_size_of_the_values():
    offline_actions = Gaussian.from_head(HEAD).sample(NOISE).tanh()[-2:] + 0.5
    values = torch.tensor([[-10.0] * 5, [1.0] * 5])
    assert terms(cloning_weight=0.2).actor_loss(HEAD, NOISE, values, offline_actions) == pytest.approx(0.2 * 10 * 0.25)


@pytest.mark.parametrize("target", [-1.0, 0.3])
def test_the_temperature_is_tuned_until_the_entropy_meets_its_target(target):
    entropy = {"temperature": 0.02, "target": target}
    learner = toy_learner(method="online_only", learner__entropy=entropy, learner__actor_every=1)
    iterate(learner, toy_rows(2000, 1), 1200, kl_weight=0)
    states = learner._networks.scaling.standardise(torch.tensor(STATES))
    policy = Gaussian.from_head(learner._networks.actor(states)[0].detach())
    noise = torch.randn(policy.mean.shape, generator=torch.Generator().manual_seed(0))
    assert -policy.squashed_log_density(noise).mean() / 2 == pytest.approx(target, abs=0.3)


def test_rlpd_ignores_the_prior_at_the_start_and_still_returns_to_it_after_harm():
    learner = toy_learner(method="rlpd", networks__critics=2)
    prior = learner.priors()["prior"]
    learner.restart_from(prior)
    assert learner.candidate().hash != prior.hash
    iterate(learner, toy_rows(500, 1), 20)
    learner.restart_from(prior)
    assert learner.candidate().hash == prior.hash


def test_wsrl_learns_nothing_during_its_warmup_and_does_not_make_up_for_it():
    schedule = Schedule(toy_settings(method="wsrl", budget=10_000), "prior")
    assert schedule.next_updates(4999) is None
    assert sum(request.updates for request in iter(lambda: schedule.next_updates(5300), None)) == 4 * 300


@pytest.mark.parametrize(("method", "values"), [("wsrl", [0.0, 1.0]), ("rlpd", [0.5, 0.5])])
def test_wsrls_actor_follows_its_lowest_critic_and_rlpds_their_mean(method, values):
    """The first critic is made far the higher."""
    settings = toy_settings(method=method, learner__entropy={"temperature": 0, "target": None}, learner__batch_size=5)
    networks = toy_networks(critics=2)
    networks.critics.layers()[-1][1][0] += 100
    batch, anchor = (
        PackedRows(torch.randn(5, 8, generator=torch.Generator().manual_seed(0)), 2),
        Anchor([networks.actor]),
    )
    FastGradients(networks, settings.learner).of_actor(batch, 0, anchor, HEAD, 0.0, NOISE)
    actions = Gaussian.from_head(networks.actor(batch.observations)[0]).sample(NOISE).tanh()
    followed = torch.tensor(values) @ networks.critics(torch.cat([batch.observations, actions], dim=1))[..., 0]
    torch.testing.assert_close(networks.actor.flat.grad, *torch.autograd.grad(-followed.mean(), networks.actor.flat))


def wrong_on_the_right(states):
    return np.where(states[:, :1] > 0, -1.0, 1.0)


def adjusted(learner, rows):
    """What the learner's term makes of a batch of these offline rows, each with a weight of 1."""
    batch, settings = learner._networks.scaling.pack(rows), learner._settings.learner
    update = Update(
        1, batch, slice(0, len(rows)), torch.ones(len(rows)), learner._networks, settings, torch.Generator(), None
    )
    learner._updater.loss_term.adjust(update)
    return update


def test_bc_par_fines_the_offline_rows_that_the_target_would_not_give():
    learner, rows = toy_learner(method="bc_par", learner__loss_term__train_every=1), toy_rows(500, seed=0)
    iterate(learner, toy_rows(2000, 1, wrong_on_the_right), 500, kl_weight=0)
    fines, is_wrong = rows.rewards - adjusted(learner, rows).batch.rewards.numpy(), rows.observations[:, 0] > 0
    assert fines.min() >= 0
    assert np.median(fines[is_wrong]) > 3 * np.median(fines[~is_wrong])


def test_h2o_weighs_down_the_offline_rows_that_the_target_would_not_give():
    options = {"train_every": 1, "input_noise": 0.1, "actions": 1}
    learner, rows = toy_learner(method="h2o", learner__loss_term=options), toy_rows(500, seed=0)
    iterate(learner, toy_rows(2000, 1, wrong_on_the_right), 500, kl_weight=0)
    weights, is_wrong = adjusted(learner, rows).row_weights.numpy(), rows.observations[:, 0] > 0
    assert np.median(weights[is_wrong]) < 0.3 < 0.6 < np.median(weights[~is_wrong]) < 1.6


def test_h2os_penalty_on_a_flat_critic_is_the_log_of_the_action_space_in_unscaled_rewards():
    networks, term = toy_networks(), DynamicsAwareCql(weight=10, actions=4000)
    networks.critics.flat.detach().zero_()
    fix_noise(networks.actor, 1.0)
    batch, settings = networks.scaling.pack(toy_rows(1, seed=0)), LearnerSettings(reward_scale=0.5)
    update = Update(1, batch, slice(0, 1), torch.ones(1), networks, settings, torch.Generator().manual_seed(0), None)
    # CQL sums over its samples, and two critics each pay it.
    assert term.critic_loss(update).item() == pytest.approx(2 * 10 * 0.5**2 * math.log(4 * 3 * 4000), rel=0.02)


def test_a_pooled_batch_holds_each_source_in_proportion_to_its_rows(monkeypatch):
    splits, split = [], ReplayBuffer.split
    monkeypatch.setattr(ReplayBuffer, "split", lambda *arguments: splits.append(split(*arguments)) or splits[-1])
    iterate(toy_learner(method="naive_pooled", learner__batch_size=50), toy_rows(500, 1), 1)
    assert set(splits) == {(10, 40)}  # of 500 online rows and 2,000 offline


def test_darc_keeps_every_row_and_penalises_those_that_the_target_would_not_give():
    learner = toy_learner(method="darc", mismatch__updates=400, mismatch__estimator__input_noise=0.3)
    overlap, _ = iterate(learner, toy_rows(2000, 1, wrong_on_the_right), 1)
    pool, recorded = learner._replay.pool, toy_rows(2000, seed=0)
    change, is_wrong = pool.rewards.numpy() - recorded.rewards, recorded.observations[:, 0] > 0
    assert overlap.admit_rate == 1
    assert change[is_wrong].mean() < -1
    assert abs(change[~is_wrong].mean()) < 0.3


def test_behaviour_regularisation_holds_the_actor_at_the_offline_actions():
    sizes = []
    for weight in (0, 20):
        learner = toy_learner(method="bc_sac", learner__cloning_weight=weight, learner__entropy__temperature=0)
        iterate(learner, toy_rows(2000, 1, reversed_motor), 500, kl_weight=0, offline_mass=0.3)
        sizes.append(np.abs(mean_actions(learner.candidate())).mean())
    assert sizes[1] < 0.3 < 1 < sizes[0]  # the offline actions are uniform around 0


@pytest.mark.parametrize(
    ("settings", "way_out"),
    [
        ({"learner__critic_subset": 3}, "add critics"),
        ({"learner__entropy__target": -1}, "temperature above 0"),
        ({"mismatch__estimator": "reward_correction"}, "relabel"),
    ],
)
def test_settings_that_could_have_no_effect_are_refused(settings, way_out):
    with pytest.raises(InputError, match=way_out):
        toy_settings(**settings)
