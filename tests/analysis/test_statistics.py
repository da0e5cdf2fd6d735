"""Each statistic against values worked by hand, and each interval's coverage of a known truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from twbr_analysis import robust
from twbr_analysis.estimates import Estimate, estimate_average, estimate_mean, estimate_probability
from twbr_analysis.robust import interquartile_mean, performance_profile, probability_of_improvement

T2 = 4.3027  # Student's quantile at 97.5%, with two degrees of freedom


def ends(estimate):
    return estimate.mean, estimate.lower, estimate.upper


def coverage(truth, estimate_from, trials):
    random = np.random.default_rng(1)
    estimates = [estimate_from(random) for _ in range(trials)]
    return np.mean([each.lower <= truth <= each.upper for each in estimates])


def test_a_mean_skips_the_seeds_that_have_no_value():
    reach = T2 * 2 / 3**0.5
    assert ends(estimate_mean(pd.Series([1, None, 3, 5]))) == pytest.approx((3, 3 - reach, 3 + reach), abs=1e-3)
    assert ends(estimate_mean(pd.Series([7.0]))) == (7, None, None)
    assert estimate_mean(pd.Series([np.nan])) is None


def test_no_violation_in_twenty_runs_leaves_a_chance_of_one_in_six():
    assert ends(estimate_probability(pd.Series([False] * 20))) == pytest.approx((0, 0, 1 - 0.025 ** (1 / 20)))


def test_an_average_over_shifts_counts_a_seed_once():
    # The seeds' averages are 2, 4 and 6.
    average, reach = estimate_average([[pd.Series([1, 2, 3]), pd.Series([3, 6, 9])]]), T2 * 2 / 3**0.5
    assert ends(average) == pytest.approx((4, 4 - reach, 4 + reach), abs=1e-3)
    assert estimate_average([[pd.Series([1, 2, 3]), pd.Series([4])]]) == Estimate(3)


def test_independent_blocks_add_their_variances_and_their_freedom():
    # Each mean has a variance of 1/3, so their average has 1/6, with four degrees of freedom.
    average = estimate_average([[pd.Series([1, 2, 3])], [pd.Series([5, 6, 7])]])
    assert average.upper == pytest.approx(4 + 2.7764 / 6**0.5, abs=1e-3)


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    assert interquartile_mean([np.array([-50.0, 3, 4, 90]), np.array([0.0, 2, 7, 8])]).mean == pytest.approx(4)
    # Of five runs, three quarters of the second and of the fourth are inside.
    assert interquartile_mean([np.array([0.0, 4, 5, 8, 99])]).mean == pytest.approx((3 + 5 + 6) / 2.5)


def test_a_condition_with_more_seeds_weighs_no_more():
    assert interquartile_mean([np.zeros(30), np.ones(2)]) == Estimate(pytest.approx(0.5))


def test_the_bootstrap_resamples_within_each_condition():
    assert ends(interquartile_mean([np.zeros(5), np.ones(5)])) == pytest.approx((0.5, 0.5, 0.5))
    assert interquartile_mean([np.zeros(4), np.ones(5)]).lower is None


def test_a_profile_is_the_share_of_runs_above_each_level():
    profile = performance_profile([np.array([0.1, 0.5]), np.array([0.2, 0.4, 0.6, 0.8])], np.array([0, 0.3, 0.5, 1]))
    assert [each.mean for each in profile] == pytest.approx([1, (1 / 2 + 3 / 4) / 2, (0 + 2 / 4) / 2, 0])


def test_the_probability_of_improvement_counts_a_tie_as_half():
    conditions = [(np.array([1.0, 3]), np.array([1.0, 2])), (np.array([5.0, 6]), np.array([0.0, 0]))]
    assert probability_of_improvement(conditions).mean == pytest.approx((2.5 / 4 + 1) / 2)


def test_three_wins_of_three_are_no_certainty():
    improvement = probability_of_improvement([(np.ones(3), np.zeros(3))])
    assert ends(improvement) == pytest.approx((1, 3 / (3 + 1.96**2), 1), abs=1e-4)  # Wilson's interval


@pytest.mark.parametrize("seeds", [3, 20])
def test_the_interval_of_a_mean_covers(seeds):
    assert 0.93 <= coverage(5, lambda random: estimate_mean(pd.Series(random.normal(5, 2, seeds))), 1000) <= 0.97


@pytest.mark.parametrize("runs", [3, 20])
def test_the_interval_of_a_violation_probability_covers_every_chance(runs):
    estimates = [estimate_probability(pd.Series(np.arange(runs) < count)) for count in range(runs + 1)]
    chances = np.linspace(0.001, 0.999, 200)[:, None]
    covers = ([each.lower for each in estimates] <= chances) & (chances <= [each.upper for each in estimates])
    assert (stats.binom.pmf(np.arange(runs + 1), runs, chances) * covers).sum(axis=1).min() >= 0.95


def test_the_interval_of_a_lead_covers_although_a_seed_is_lucky_at_every_shift():
    def lead(random):
        luck = random.normal(0, 1, (2, 5))
        return estimate_average([[pd.Series(1 + own[:n] + random.normal(0, 0.5, n)) for n in (5, 3)] for own in luck])

    assert coverage(1, lead, 300) >= 0.92


@pytest.mark.parametrize(("conditions", "seeds"), [(1, 20), (5, 5), (10, 3)])
def test_the_bootstrap_intervals_cover(monkeypatch, conditions, seeds):
    monkeypatch.setattr(robust, "RESAMPLES", 400)
    centres = np.linspace(-1, 1, conditions) if conditions > 1 else [0]  # so both truths follow from symmetry

    def scores(random):
        return [random.normal(centre, 1, seeds) for centre in centres]

    assert 0.9 <= coverage(0, lambda random: interquartile_mean(scores(random)), 400) <= 0.98
    assert coverage(0.5, lambda random: performance_profile(scores(random), np.zeros(1))[0], 400) >= 0.9


@pytest.mark.parametrize("lead", [0, 2])
def test_the_interval_of_the_probability_of_improvement_covers(lead):
    def improvement(random):
        return probability_of_improvement([(random.normal(lead, 1, 3), random.normal(0, 1, 3)) for _ in range(4)])

    assert coverage(stats.norm.cdf(lead / 2**0.5), improvement, 500) >= 0.95
