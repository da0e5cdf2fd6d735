import math

import pytest

from twbr_rllib.bounds.betting import BETTING
from twbr_rllib.bounds.student import STUDENT
from twbr_rllib.control.episodes import Outcome
from twbr_rllib.control.priors import PriorChoice
from twbr_rllib.settings.control import ControlSettings

T_UPPER = 4.6503  # Student's t at 0.025 × 0.75 × 0.5, with three degrees of freedom


def choice_between(means, spread=1.0, bound=STUDENT, **settings):
    """Four episodes each, whose mean has a standard error of `spread`."""
    choice = PriorChoice(ControlSettings(**settings), bound, means, 0.025)
    for name, mean in means.items():
        choice.records[name].add([Outcome(mean + sign * spread * 3**0.5, 1) for sign in (1, -1, 1, -1)])
    return choice


@pytest.mark.parametrize(
    ("best", "epsilon", "floor", "bar"),
    [
        (100, "10%", 90, 0.9 * (100 + T_UPPER)),
        (-100, "10%", -110, 1.1 * (T_UPPER - 100)),
        (100, 25, 75, 75 + T_UPPER),
    ],
)
def test_the_floor_follows_the_best_mean_and_the_bar_its_upper_bound(best, epsilon, floor, bar):
    choice = choice_between({"a": best - 50, "b": best}, gate={"epsilon": epsilon})
    assert (choice.floor, choice.bar) == pytest.approx((floor, bar), abs=0.01)


def test_a_measured_bar_leans_upward_by_a_third_as_much():
    # Student's t at 0.1, with three degrees of freedom.
    assert choice_between({"a": 100}, bound=BETTING).bar == pytest.approx(0.9 * 101.6377, abs=1e-3)


@pytest.mark.parametrize(("candidate", "wanted"), [(None, None), (80, None), (120, "a"), (300, None)])
def test_a_measured_bar_is_lowered_only_for_a_candidate_that_it_holds_back(candidate, wanted):
    assert choice_between({"a": 100}, spread=10, bound=BETTING).most_wanted(candidate) == wanted


@pytest.mark.parametrize(("candidate", "wanted"), [(None, "a"), (300, None)])
def test_close_priors_are_no_longer_told_apart_once_the_candidate_has_overtaken_both(candidate, wanted):
    assert choice_between({"a": 100, "b": 99}, spread=10, bound=BETTING).most_wanted(candidate) == wanted


def test_a_prior_is_certified_only_once_no_other_can_be_better_by_epsilon():
    assert choice_between({"a": 100, "b": 90}).certifies("a")
    assert not choice_between({"a": 100, "b": 90}).certifies("b")
    assert not choice_between({"a": 100, "b": 90}, spread=5).certifies("a")
    assert choice_between({"a": 100}, spread=50).certifies("a")


def test_a_clearly_worse_prior_is_eliminated_and_close_ones_get_more_episodes():
    choice = choice_between({"bad": 0, "a": 100, "b": 99}, spread=3)
    assert choice.contenders() == ["a", "b"]
    assert choice.most_wanted() == "a"


def test_an_eliminated_prior_does_not_come_back_when_the_leaders_mean_falls():
    choice = choice_between({"lucky": 100, "eliminated": 50})
    choice.records["lucky"].add([Outcome(0, 1)] * 100)
    assert (choice.contenders(), choice.leader, choice.most_wanted()) == (["lucky"], "lucky", "eliminated")


def test_a_settled_choice_asks_for_more_only_while_the_bar_is_loose():
    assert choice_between({"a": 100, "b": 0}).most_wanted() is None
    assert choice_between({"a": 100, "b": 0}, spread=4).most_wanted() == "a"


def test_the_incumbent_gives_way_only_to_a_clear_lead():
    assert choice_between({"a": 100, "b": 110}, spread=5).choose("a") == "a"
    assert choice_between({"a": 100, "b": 115}, spread=5).choose("a") == "b"


def test_a_fixed_prior_is_chosen_but_the_best_sets_the_floor():
    choice = choice_between({"a": 100, "b": 50}, prior_choice={"fixed": "b"})
    assert (choice.choose(None), choice.choose("b"), choice.floor) == ("b", "b", pytest.approx(90))


def test_soft_weights_are_the_logistic_score_of_the_lower_bounds():
    weights = choice_between({"a": 100, "b": 95}, prior_choice={"margin": 10, "sharpness": 2}).soft_weights()
    assert weights == pytest.approx({"a": 1 / (1 + math.exp(-1)), "b": 1 / (1 + math.exp(1))})
