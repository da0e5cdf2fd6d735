import itertools
import math

import numpy as np
import pytest

from twbr_rllib.bounds.changepoint import chance_of_the_first_streak, log_change_evidence


def test_evidence_averages_to_the_weight_of_the_points_so_far_over_all_orders():
    evidence = [math.exp(log_change_evidence(np.array(order))) for order in itertools.permutations(range(6))]
    assert np.mean(evidence) == pytest.approx(5 / 25)  # the sum of 20/((k + 19)(k + 20)) for k from 1 to 5


@pytest.mark.parametrize("direction", [1, -1])
def test_a_step_in_either_direction_is_strong_evidence(direction):
    values = np.random.default_rng(0).normal(0, 1, 30)
    assert log_change_evidence(values.argsort()) < 1
    values[22:] += 10 * direction
    assert log_change_evidence(values.argsort()) > math.log(1000)


@pytest.mark.parametrize(
    ("episodes", "chance"),
    [("....", 1), ("....x", 1), ("......xxxxx", 1 / 70), ("....xx.xxxxxx", 1 / 5), ("...xxxxxxxxx", 1)],
)
def test_only_the_first_streak_after_a_clean_opening_counts(episodes, chance):
    assert chance_of_the_first_streak([each == "x" for each in episodes], opening=4) == chance


def test_a_streak_is_as_rare_as_stated_even_if_the_openings_worst_episode_defines_a_failure():
    returns = np.random.default_rng(0).normal(size=(20_000, 60))
    failed = returns < returns[:, :4].min(axis=1, keepdims=True)
    chances = np.array([chance_of_the_first_streak(each, opening=4) for each in failed.tolist()])
    assert np.mean(chances <= 1 / 70) == pytest.approx(1 / 70, rel=0.2)
