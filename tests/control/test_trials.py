import pytest

from twbr_rllib.control.episodes import Outcome
from twbr_rllib.control.trials import Trials


def test_every_fourth_candidate_plays_without_noise():
    trials, noises = Trials(), []
    for number in range(8):
        noises.append(trials.next_noise)
        trials.offer(str(number))
        assert trials.is_probing == (noises[-1] == 0)
    assert noises == [0.25, 0.25, 0.25, 0] * 2


@pytest.mark.parametrize(("shortfalls", "noise"), [([-0.1], 0.5), ([-0.1] * 3, 1), ([0.5], 0.125), ([1, 1], 0.1)])
def test_noise_grows_above_the_floor_and_shrinks_below_it(shortfalls, noise):
    trials = Trials()
    for shortfall in shortfalls:
        trials.adapt_noise(shortfall)
    assert trials.noise == pytest.approx(noise)


def test_a_candidate_is_not_judged_by_what_its_noise_costs():
    trials = Trials()
    trials.see([Outcome(100, 1)], has_noise=False)
    trials.see([Outcome(60, 1)] * 3, has_noise=True)
    assert trials.expected_return == 100
    trials.see([Outcome(130, 1)] * 4, has_noise=True)
    assert trials.expected_return == 130
