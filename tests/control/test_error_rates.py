"""Quick versions of the studies behind docs/guarantees.md."""

import math

import pytest

from benchmarks import gate_error_rates as study
from twbr_rllib.bounds.binomial import clopper_pearson


@pytest.mark.parametrize("kind", [study.normal, study.skewed, study.falls])
@pytest.mark.parametrize("bound", ["hoeffding", "bernstein", "betting"])
def test_guaranteed_bounds_keep_the_floor(bound, kind):
    assert study.whole_run_rate(bound, kind(study.JUST_BELOW), 60, known_floor=True) <= 0.05


def test_the_same_simulation_deploys_a_good_candidate():
    assert study.whole_run_rate("betting", study.normal(0.8), 10, known_floor=False) == 1


def test_students_bound_keeps_the_floor_on_normal_returns_but_misses_rare_falls():
    assert study.default_run_rate(study.normal, 200) <= 0.05
    assert study.whole_run_rate("student", study.falls(study.JUST_BELOW), 40, known_floor=True) > 0.5


def test_spending_delta_is_what_keeps_twenty_gates_honest():
    errors = round(100 * study.coin_rate(100, spending=True))
    assert clopper_pearson(errors, 100, 0.05).lower <= 0.05  # the true rate is close to delta, so allow for noise
    assert study.coin_rate(60, spending=False) >= 0.2


def test_betting_passes_within_50_episodes_where_hoeffding_needs_300():
    assert study.episodes_to_pass("betting", 21) <= 50
    assert study.episodes_to_pass("hoeffding", 21, 270) == math.inf
    assert study.episodes_to_pass("hoeffding", 21, 330) == 330


@pytest.mark.parametrize("wave", [1, 3])
def test_harm_is_rejected_early_and_a_sound_candidate_is_not(wave):
    assert study.rejection_rate(-4, 3, 400, wave) >= 0.95
    assert study.rejection_rate(1, 10, 400, wave) <= 0.02


def test_prior_choice_is_right_at_the_margin_and_its_cost_is_quadratic():
    (errors, episodes), (more_errors, more_episodes) = study.prior_choice(1, 100), study.prior_choice(4, 100)
    assert max(errors, more_errors, study.prior_choice(2, 40, rivals=4)[0]) <= 0.05
    assert math.log(more_episodes / episodes, 4) == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("kind", [study.normal, study.coin])
def test_the_watch_keeps_its_false_alarm_rate(kind):
    assert study.false_alarm_rate(kind(0.5), 150) <= 0.05


def test_the_watch_catches_a_large_fall_quickly():
    assert study.alarm_delay(30, 5, 11) <= 5
