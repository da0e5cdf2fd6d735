"""Quick versions of the studies behind docs/gate-evidence.md."""

import math
from functools import partial

import pytest

from benchmarks import gate_error_rates as study
from twbr_rllib.bounds.binomial import clopper_pearson


@pytest.mark.parametrize("sign", study.TOTAL_LOSS)
@pytest.mark.parametrize("kind", ["10% falls", "50% falls"])
def test_the_defaults_keep_the_floor(kind, sign):
    assert study.error_rate(study.KINDS[kind], 40, sign) <= 0.05


def test_the_same_simulation_deploys_a_good_candidate():
    assert study.error_rate(lambda _: study.normal(1.5), 10) == 1


def test_students_bound_misses_rare_falls():
    assert study.error_rate(partial(study.falls, chance=0.2), 40, bound="student") > 0.3


def test_spending_delta_is_what_keeps_twenty_gates_honest():
    errors = round(40 * study.coin_rate(40, spending=True))
    assert clopper_pearson(errors, 40, 0.05).lower <= 0.05  # the true rate is close to delta, so allow for noise
    assert study.coin_rate(40, spending=False) >= 0.2


@pytest.mark.parametrize("sign", study.TOTAL_LOSS)
@pytest.mark.parametrize(("ratio", "most"), [(2, 8), (1.33, 20)])
def test_the_default_gate_passes_a_good_candidate_in_few_episodes(ratio, most, sign):
    assert math.log(1 / 0.05) / math.log(ratio) <= study.episodes_to_pass(ratio, 0.05, 7, sign) <= most


def test_harm_is_rejected_early_and_a_sound_candidate_is_not():
    assert study.rejection_rate(-4, 3, 200) >= 0.95
    assert study.rejection_rate(1, 10, 200) <= 0.02


def test_prior_choice_is_right_at_the_margin_and_its_cost_is_quadratic():
    (errors, episodes), (more_errors, more_episodes) = study.prior_choice(1, 100), study.prior_choice(4, 100)
    assert max(errors, more_errors, study.prior_choice(2, 40, rivals=4)[0]) <= 0.05
    assert math.log(more_episodes / episodes, 4) == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("kind", [study.normal, study.coin])
def test_the_watch_keeps_its_false_alarm_rate(kind):
    assert study.false_alarm_rate(kind(0.5), 150) <= 0.05


def test_the_watch_catches_a_large_fall_quickly():
    assert study.alarm_delay(30, 5, 11) <= 5
