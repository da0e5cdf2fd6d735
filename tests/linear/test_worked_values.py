"""Values that were worked out by hand from the paper's equations."""

import math

import numpy as np
import pytest
from scipy.stats import norm

from twbr_rllib.linear.certificate import confidence_radius, transfer_weights
from twbr_rllib.linear.fitted import fit_critic
from twbr_rllib.linear.problems import DECISION, GOOD, RIGHT, WRONG, counterexample, leaking_chain
from twbr_rllib.linear.ridge import RidgeModel
from twbr_rllib.settings.transfer import WeightSettings
from twbr_rllib.theory.choice import fixed_episodes
from twbr_rllib.theory.samples import expected_rows

ALWAYS_WRONG = np.eye(2)[[WRONG] * 3]


def close(value):
    return pytest.approx(value, abs=2e-6)


def decision_values(nominal, target, online, offline):
    rows = expected_rows(target)
    counts = online * rows.counts + offline * expected_rows(nominal).counts
    return (target.features.pairs @ fit_critic(rows.counted(counts), discount=0.9, ridge=0))[DECISION]


@pytest.mark.parametrize(("count", "radius"), [(0, 10.361024), (100, 15.615934)])
def test_the_radius_grows_with_the_gram_matrix(count, radius):
    model = RidgeModel.fit(np.eye(6), np.zeros((6, 3)), np.full(6, count), ridge=1.0)
    assert confidence_radius(model, outputs=3, parameter_norm=math.sqrt(6), delta=0.05) == close(radius)


@pytest.mark.parametrize("lump_sum", [None, 10])
def test_the_counterexamples_wrong_action_loses_a_fifth(lump_sum):
    target = counterexample(0.2, lump_sum=lump_sum)
    best, wrong = target.optimal_return(0.9), target.expected_return(ALWAYS_WRONG, 0.9)
    assert (best, wrong, best - wrong) == close((9, 7.2, 1.8))


def test_the_counterexamples_shift_in_both_norms():
    nominal, target = counterexample(), counterexample(0.2)
    assert target.total_variation(nominal) == close(0.4)
    assert np.linalg.norm((target.transitions - nominal.transitions).reshape(6, 3), 2) == close(0.282843)
    assert target.mismatch(nominal)[DECISION] == close([0.282843, 0])


def test_half_the_weight_on_offline_rows_halves_the_gap():
    assert decision_values(counterexample(), counterexample(0.2), 0.5, 0.5) == close([8.1, 9])


def test_soft_weights_shrink_the_bias():
    weight = transfer_weights(np.array(0.282843), WeightSettings(type="soft", temperature=5), threshold=0)
    assert decision_values(counterexample(), counterexample(0.2), 1, weight)[WRONG] == close(7.552027)


@pytest.mark.parametrize(("share", "picked"), [(0.799, RIGHT), (0.801, WRONG)])
def test_naive_replay_goes_wrong_past_an_offline_share_of_four_fifths(share, picked):
    values = decision_values(counterexample(margin=0.05), counterexample(0.2, margin=0.05), 1 - share, share)
    assert values.argmax() == picked


def test_without_a_margin_any_online_data_finds_the_right_action():
    assert decision_values(counterexample(), counterexample(0.2), 0.001, 0.999).argmax() == RIGHT
    assert counterexample().transitions[DECISION, :, GOOD].tolist() == [1, 1]


def test_the_leaking_chain_loses_most_of_its_value():
    nominal, target = (leaking_chain(leak).expected_return(ALWAYS_WRONG[:2], 0.9) for leak in (0, 0.2))
    assert nominal - target == close(6.428571)


@pytest.mark.parametrize(("deviation", "delta", "gap", "episodes"), [(1, 0.05, 0.5, 48), (3, 0.01, 2, 42)])
def test_the_fixed_sample_picks_the_better_prior(deviation, delta, gap, episodes):
    assert fixed_episodes(gap, deviation=deviation, delta=delta) == episodes
    assert norm.cdf(-gap / (deviation * math.sqrt(2 / episodes))) <= delta
