from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.assessment import assess
from tests.learning.toy import SYSTEM, toy_settings
from tests.mismatch.systems import (
    EPISODES_A_GAIN,
    GAINS,
    STEP_STD,
    assessed,
    dataset,
    is_kicked,
    kicked,
    model_of,
    rows_with,
    true_error,
)
from twbr_rllib.learning.pretraining import train_model
from twbr_rllib.mismatch.ensemble import regress
from twbr_rllib.mismatch.protocol import EstimateError
from twbr_rllib.mismatch.sources import episode_codes
from twbr_rllib.records.messages import silent
from twbr_rllib.records.transitions import Transitions


def weak_on_the_right(states):
    return np.where(states[:, :1] > 0, 0.5, 1.0)


def test_the_regression_is_ridge_with_the_papers_radius():
    features, targets = torch.tensor([[1.0, 0], [1, 1], [0, 2]]), torch.tensor([[1.0], [2], [3]])
    posterior = regress(features, targets, torch.tensor([1.0, 2, 1]), prior_std=0.5)
    # V = [[7, 2], [2, 10]], whose inverse is [[10, -2], [-2, 7]] / 66; the right-hand side is [5, 10].
    assert posterior.coefficients[:, 0].tolist() == pytest.approx([30 / 66, 60 / 66])
    assert posterior.std(torch.tensor([[1.0, 1]])).item() == pytest.approx((13 / 66) ** 0.5)


@pytest.mark.parametrize("gain", [1.0, 0.9, 0.5, -1.0])
def test_the_gap_is_the_true_error(gain):
    np.testing.assert_allclose(
        assessed(rows_with(gain)).mismatch.gap, true_error(dataset(), gain), rtol=0.03, atol=0.02
    )


def test_the_admit_rate_falls_from_all_as_the_shift_grows():
    rates = [assessed(rows_with(gain)).admit_rate for gain in (1, 0.86, 0.74, 0.125)]
    assert rates[0] == 1 > rates[1] > rates[2] > 0.05 > rates[3]


def test_the_shift_is_given_for_each_dimension():
    found = assessed(rows_with(lambda states: np.array([1, 0.5]))).mismatch.by_dimension
    np.testing.assert_allclose(found, dataset().actions * [0, -0.05] / STEP_STD, atol=0.05)


def test_a_local_shift_leaves_the_other_rows_usable():
    admitted, position = assessed(rows_with(weak_on_the_right, 4000)).weights, dataset().observations[:, 0]
    assert admitted[position < -0.4].mean() > 0.7
    assert admitted[true_error(dataset(), weak_on_the_right) > 0.16].mean() < 0.05


def test_the_spread_is_wide_where_the_target_has_not_been_tried():
    def forward(states, rng):
        return rng.uniform(1, 2, states.shape).astype(np.float32)

    spread, actions = assessed(rows_with(1, policy=forward)).mismatch.spread, dataset().actions
    assert spread[(actions < -1).all(axis=1)].mean() > 10 * spread[(actions > 1).all(axis=1)].mean()


def test_rare_outcomes_are_admitted_as_often_as_common_ones():
    admitted, rare = assessed(kicked(rows_with(1), seed=1), "noisy").weights, is_kicked(dataset("noisy"))
    assert not model_of("noisy").has_sources
    assert admitted[~rare].mean() > 0.95
    assert admitted[rare].mean() == pytest.approx(admitted[~rare].mean(), abs=0.02)


@pytest.mark.parametrize("gain", [0.5, 1.0, 1.5])
def test_episode_scores_find_the_matching_source_among_five(gain):
    matches = assessed(rows_with(gain), "mixed").matches
    np.testing.assert_array_equal(matches, np.repeat(np.equal(GAINS, gain), EPISODES_A_GAIN))


@pytest.mark.parametrize("length", [1, 40, 400])
def test_noise_alone_gives_no_episode_a_code(length):
    generator, rows = torch.Generator().manual_seed(0), 20_000
    inputs, misses = torch.randn(rows, 4, generator=generator), torch.randn(rows, 3, generator=generator)
    assert not episode_codes(inputs, misses, torch.arange(rows) // length, rows // length).any()


@pytest.mark.parametrize("memory", [{"mismatch__window": 500}, {"mismatch__half_life": 60}])
def test_a_short_memory_follows_a_target_that_has_changed(memory):
    online = Transitions.concatenate([rows_with(1, 3000), rows_with(0.5, 600, seed=2)])
    assert assessed(online).admit_rate > 0.8
    np.testing.assert_allclose(assessed(online, **memory).mismatch.gap, true_error(dataset(), 0.5), atol=0.05)


def with_action_cost(rows):
    return replace(rows, rewards=rows.rewards - 0.5 * np.square(rows.actions).sum(axis=1))


def test_a_shift_of_reward_alone_is_reported_as_that():
    other_reward, other_motor = assessed(with_action_cost(rows_with(1))), assessed(rows_with(0.5))
    assert other_reward.mismatch.bound.max() < 0.08
    assert other_reward.reward_only_share > 0.9
    assert other_reward.admit_rate < 0.05
    assert other_motor.mismatch.reward.gap.max() < 0.1
    assert other_motor.reward_only_share == 0


def test_the_same_reward_in_places_that_the_old_policy_avoided_is_no_other_reward():
    """The old actions follow the state, so the old rows cannot show which of the two the reward depends on."""

    def tracking(offset):
        return lambda states, rng: (offset - states + rng.normal(0, 0.02, states.shape)).clip(-2, 2).astype(np.float32)

    old, new = (with_action_cost(rows_with(1, seed=n, policy=tracking(offset))) for n, offset in enumerate((0, 0.6)))
    settings = toy_settings(mismatch__pretrain_updates=1500)
    reward = assess(old, new, SYSTEM, settings, train_model(SYSTEM, settings.mismatch, 0, old, silent)).mismatch.reward
    assert (reward.gap - reward.spread > settings.replay.reward_threshold).float().mean() < 0.05


def test_relabelling_makes_those_rows_usable():
    found = assessed(with_action_cost(rows_with(1)), replay__reward="relabel")
    error = dataset().rewards + found.mismatch.reward.change.numpy() - with_action_cost(dataset()).rewards
    assert found.admit_rate > 0.9
    assert error.std() < 0.1 * dataset().rewards.std()


def test_too_few_online_rows_are_refused_by_name():
    with pytest.raises(EstimateError, match=r"100 online rows.*min_rows"):
        assessed(rows_with(1, count=99))
