import math

import numpy as np
import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from tests.learning.test_deep import STATES, iterate, mean_actions, reversed_motor
from tests.learning.toy import toy_learner, toy_networks, toy_rows, toy_settings
from twbr_rllib.control.schedule import Schedule
from twbr_rllib.errors import InputError
from twbr_rllib.learning.gradients import ExtraTerms
from twbr_rllib.learning.losses import squashed_log_density
from twbr_rllib.learning.replay import ReplayBuffer
from twbr_rllib.nets.networks import Gaussian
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
    torch.testing.assert_close(squashed_log_density(Gaussian.from_head(HEAD), NOISE), torchs_log_density())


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
    assert -squashed_log_density(policy, noise).mean() / 2 == pytest.approx(target, abs=0.3)


def test_rlpd_ignores_the_prior_at_the_start_and_still_returns_to_it_after_harm():
    learner = toy_learner(method="rlpd", networks__critics=2)
    prior = learner.priors()["prior"]
    learner.restart_from(prior)
    assert learner.candidate().hash != prior.hash
    iterate(learner, toy_rows(500, 1), 20)
    learner.restart_from(prior)
    assert learner.candidate().hash == prior.hash


def test_wsrl_learns_nothing_during_its_warmup_and_then_makes_up_for_it():
    schedule = Schedule(toy_settings(method="wsrl", budget=10_000), "prior")
    assert schedule.next_updates(4999) is None
    assert sum(request.updates for request in iter(lambda: schedule.next_updates(5000), None)) == 4 * 5000


def test_a_pooled_batch_holds_each_source_in_proportion_to_its_rows(monkeypatch):
    splits, split = [], ReplayBuffer.split
    monkeypatch.setattr(ReplayBuffer, "split", lambda *arguments: splits.append(split(*arguments)) or splits[-1])
    iterate(toy_learner(method="naive_pooled", learner__batch_size=50), toy_rows(500, 1), 1)
    assert set(splits) == {(10, 40)}  # of 500 online rows and 2,000 offline


def test_darc_keeps_every_row_and_penalises_those_that_the_target_would_not_give():
    def reversed_on_the_right(states):
        return np.where(states[:, :1] > 0, -1.0, 1.0)

    learner = toy_learner(method="darc", mismatch__updates=400, mismatch__estimator__input_noise=0.3)
    overlap, _ = iterate(learner, toy_rows(2000, 1, reversed_on_the_right), 1)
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
