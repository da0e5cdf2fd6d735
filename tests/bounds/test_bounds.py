import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from twbr_rllib.bounds.betting import BETTING, values_needed
from twbr_rllib.bounds.binomial import clopper_pearson
from twbr_rllib.bounds.catalog import BOUNDS, find_bound
from twbr_rllib.bounds.interval import Bound
from twbr_rllib.bounds.student import student_interval
from twbr_rllib.errors import InputError

SAMPLE = np.random.default_rng(0).normal(0.6, 0.05, 200)
LOWEST = Bound("lowest", lambda values, delta: min(values, default=-math.inf))


def test_student_interval_agrees_with_scipy():
    interval = student_interval(SAMPLE[:7], 0.025)
    assert (interval.lower, interval.upper) == pytest.approx(stats.ttest_1samp(SAMPLE[:7], 0).confidence_interval(0.95))
    assert not interval.guaranteed


@pytest.mark.parametrize("returns", [[], [3.0]])
def test_student_interval_is_infinite_with_fewer_than_two_values(returns):
    interval = student_interval(returns, 0.05)
    assert (interval.lower, interval.upper) == (-math.inf, math.inf)


@pytest.mark.parametrize(("successes", "trials"), [(0, 10), (3, 10), (10, 10), (1, 1)])
def test_clopper_pearson_agrees_with_scipy(successes, trials):
    interval = clopper_pearson(successes, trials, 0.025)
    assert (interval.lower, interval.upper) == pytest.approx(stats.binomtest(successes, trials).proportion_ci(0.95))


def test_hoeffding_half_width_is_39_percent_of_the_range_with_ten_episodes():
    assert BOUNDS["hoeffding"].lower([800] * 10, 0.05, (0, 1000)) == pytest.approx(800 - 387.02, abs=0.01)


def test_bernstein_matches_a_worked_value():
    # Variance 0.01 × 100/99, and ln(2/delta) = 3.
    expected = 0.5 - math.sqrt(2 * (1 / 99) * 3 / 100) - 7 * 3 / (3 * 99)
    assert BOUNDS["bernstein"].lower([0.4, 0.6] * 50, 2 / math.e**3, (0, 1)) == pytest.approx(expected)


def test_betting_on_constant_values_comes_close_to_what_any_valid_bound_could_claim():
    # A mean of m could give n values of x in a row with chance (m / x)^n, and the rest of the time nothing.
    limit = 500 * 0.05 ** (1 / 10)
    assert 0.96 * limit < BETTING.lower([500] * 10, 0.05, (0, math.inf)) < limit


def test_betting_needs_no_upper_end():
    assert BETTING.lower(SAMPLE, 0.05, (0, math.inf)) == BETTING.lower(SAMPLE, 0.05, (0, 1))


@pytest.mark.parametrize("so_far", [0, 5])
def test_the_values_that_betting_is_said_to_need_are_just_enough(so_far):
    count = so_far + int(values_needed(np.full(so_far, 1.2), np.array([1.2]), 1.0, 0.05))
    short, enough = (BETTING.lower([1.2] * each, 0.05, (0, math.inf)) for each in (count - 1, count))
    assert short < 1 <= enough
    assert values_needed(np.empty(0), np.array([0.5, 1.4]), 1.0, 0.05) == math.inf


def test_betting_bound_never_falls_as_values_arrive():
    values = np.concatenate([SAMPLE[:30], np.zeros(10)])
    assert np.diff([BETTING.lower(values[:count], 0.05, (0, 1)) for count in range(41)]).min() > -3e-6


def test_bootstrap_agrees_with_student_on_normal_values_and_leans_toward_a_tail():
    bootstrap, tailed = BOUNDS["bootstrap"], -np.random.default_rng(0).exponential(1, 20)
    assert bootstrap.lower(SAMPLE, 0.05) == pytest.approx(student_interval(SAMPLE, 0.05).lower, abs=5e-4)
    assert bootstrap.lower(tailed, 0.05) < student_interval(tailed, 0.05).lower


@pytest.mark.parametrize("name", BOUNDS)
@given(values=st.lists(st.integers(0, 100), min_size=2, max_size=12), shift=st.integers(-2000, 2000))
def test_a_bound_follows_a_change_of_units(name, values, shift):
    plain = BOUNDS[name].interval(values, 0.1, (0, 100))
    moved = BOUNDS[name].interval(np.array(values) * 2 + shift, 0.1, (shift, shift + 200))
    assert (moved.lower, moved.upper) == pytest.approx((plain.lower * 2 + shift, plain.upper * 2 + shift), abs=1e-3)


@pytest.mark.parametrize("name", ["hoeffding", "bernstein", "betting"])
def test_a_value_outside_the_range_is_not_clipped_and_voids_the_guarantee(name):
    outside, clipped = (BOUNDS[name].interval([*SAMPLE, last], 0.05, (0, 1)) for last in (-50, 0))
    assert clipped.guaranteed
    assert not outside.guaranteed
    assert outside.lower < clipped.lower - 0.1


def test_users_name_their_own_bound():
    assert find_bound("tests.bounds.test_bounds:LOWEST").lower([3, 1, 2], 0.05) == 1


@pytest.mark.parametrize(("name", "cause"), [("beting", "betting"), ("math:pi", "not a bound"), ("nope:x", "nope")])
def test_an_unknown_bound_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        find_bound(name)


def test_the_bootstrap_goes_on_widening_below_the_resolution_of_its_resamples():
    deltas = [1 / 2001, 1e-4, 1e-6, 1e-9]
    widths = [SAMPLE.mean() - BOUNDS["bootstrap"].lower(SAMPLE, delta) for delta in deltas]
    assert (np.diff(widths) > 0).all()
    assert widths == pytest.approx([SAMPLE.mean() - student_interval(SAMPLE, d).lower for d in deltas], rel=0.2)
