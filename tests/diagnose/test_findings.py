import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_1samp

from tests.diagnose.cart import log
from twbr_rllib.diagnose.shift_test import finding_of, holm

OLD = log(0, episodes=40)


def test_the_same_system_and_policy_leave_the_data_usable(diagnose):
    result = diagnose(OLD, log(1))
    assert (result["tested"], result["shift_detected"], result["whole_episodes"]) == (True, False, True)
    assert result["admit_rate"] > 0.9


@pytest.mark.parametrize("policy", [{"bias": 0.9}, {"bias": -0.6, "scatter": 0.05}, {"scatter": 5}])
def test_another_policy_is_not_a_shift(diagnose, policy):
    result = diagnose(OLD, log(2, **policy))
    assert not result["shift_detected"]
    assert result["differing_episodes"] == []


def test_a_weaker_motor_is_found_in_the_column_that_it_drives(diagnose):
    result = diagnose(OLD, log(3, motor=0.5))
    assert (result["shift_detected"], result["dynamics_shifted"], result["reward_shifted"]) == (True, True, False)
    [speed] = [dimension for dimension in result["dimensions"] if dimension["shifted"]]
    assert speed["name"] == "speed"
    assert speed["gap_in_units"] == pytest.approx(0.15 * np.sqrt(np.square(OLD["push"]).mean()), rel=0.1)
    speeds = OLD["speed"].to_numpy().reshape(40, -1)
    true_mismatch = 0.15 * OLD["push"].abs() / np.diff(speeds).std() / 3**0.5  # in one of three columns
    assert result["admit_rate"] == pytest.approx((true_mismatch <= 0.14).mean(), abs=0.05)
    [effect] = result["effects"]
    assert (effect["cause"], effect["column"], effect["estimate"]) == ("push", "speed", pytest.approx(0.5, abs=0.02))


def test_a_shift_of_reward_alone_is_reported_as_that_and_relabelled(diagnose):
    result = diagnose(OLD, log(4, effort_cost=1.0))
    assert (result["shift_detected"], result["dynamics_shifted"], result["reward_shifted"]) == (True, False, True)
    assert result["admit_rate"] < 0.6 < 0.8 < result["relabelled_admit_rate"]
    relabelled = pd.read_parquet(result["files"]["weights"])["relabelled_reward"]
    assert (relabelled - log(0, episodes=40, effort_cost=1.0)["reward"]).abs().median() < 0.03


@pytest.mark.parametrize(("target", "shifted"), [({}, False), ({"bias": 0.5}, False), ({"motor": 0.5}, True)])
def test_skewed_noise_neither_fakes_a_shift_nor_hides_one(diagnose, target, shifted):
    assert diagnose(log(0, 40, jolts=0.5), log(5, 20, jolts=0.5, **target))["shift_detected"] == shifted


def test_the_episodes_of_another_source_are_named(diagnose):
    other = log(6, 10, motor=0.4)
    result = diagnose(pd.concat([OLD[:2000], other.assign(episode=other["episode"] + 20)]), log(7))
    assert result["dynamics_shifted"]
    assert result["differing_episodes"] == list(range(20, 30))


def test_episodes_that_vary_alike_in_both_logs_are_no_shift(diagnose):
    def fleet(seed):
        motors = np.random.default_rng(seed).permutation(np.linspace(0.6, 1.4, 15))
        return pd.concat(log(seed + at, 1, motor=motor).assign(episode=at) for at, motor in enumerate(motors))

    assert not diagnose(fleet(100), fleet(200))["shift_detected"]


def test_a_log_without_rewards_is_compared_by_its_dynamics(diagnose):
    result = diagnose(OLD, log(1).drop(columns="reward"))
    assert (result["dynamics_verdict"], result["reward_verdict"]) == ("no shift found", "cannot tell")
    assert result["admit_rate"] > 0.9
    assert pd.read_parquet(result["files"]["weights"])["relabelled_reward"].isna().all()


def test_it_says_where_the_online_data_never_went(diagnose):
    result = diagnose(OLD, log(8, bias=0.8, scatter=0.05), "replay.threshold=0.04")
    thinnest = result["thin_regions"][0]
    assert result["undecided_rate"] > 0.1
    assert thinnest["high"] < 0  # the policy pushes forward, and stays ahead
    assert thinnest["online_rows"] < 50


def test_one_long_episode_is_tested_with_a_caveat(attempt, diagnose):
    status, out, _ = attempt(OLD, log(9, 1, steps=1000, motor=0.5))
    assert status == 0
    assert out.startswith("The dynamics have shifted.")
    assert "not independent" in " ".join(out.split())


def test_too_few_rows_for_a_test_are_not_called_unshifted(diagnose):
    result = diagnose(OLD, log(10, 2, motor=0.5))
    assert (result["tested"], result["dynamics_p_value"]) == (False, None)
    assert result["conclusion"].startswith("Too little data to test.")


def test_the_p_value_is_students():
    shares = np.array([0.4, 0.7, 0.8, 0.65])
    assert finding_of(shares).p_value == pytest.approx(ttest_1samp(shares, 0.5, alternative="greater").pvalue)


def test_equal_shares_just_over_a_half_are_no_proof():
    assert not finding_of(np.full(4, 0.51)).shifted


def test_holms_correction():
    assert holm(np.array([0.04, 0.01, 0.03, 0.9])) == pytest.approx([0.09, 0.04, 0.09, 0.9])
