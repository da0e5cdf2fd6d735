import pytest

from twbr_rllib.control.episodes import Outcome, Valuation
from twbr_rllib.settings.gate import GateSettings


def failure_return(*priors, **gate):
    episodes = [[each if isinstance(each, Outcome) else Outcome(each, 100) for each in prior] for prior in priors]
    return Valuation.derive(GateSettings(**gate), 100, episodes).failure_return


@pytest.mark.parametrize(
    ("priors", "gate", "expected"),
    [
        ([[490, 510]], {}, 0),  # nothing earned
        ([[-490, -510]], {}, -1000),  # twice the cost
        ([[-490, -510], [-900, -1300]], {}, -1300),  # the worst first episode
        ([[-90, 110]], {}, -290),  # two deviations below the best prior's worst
        ([[490, 510]], {"epsilon": 400}, -300),  # as far below the floor as the prior is above it
        ([[-490, -510]], {"baseline": -600}, -1200),
        ([[490, 510]], {"return_range": (-7, 600)}, -7),
        ([[490, 510]], {"return_range": (-7, 600), "failure_return": 100}, 100),
    ],
)
def test_the_failure_return_is_a_total_loss(priors, gate, expected):
    assert failure_return(*priors, **gate) == pytest.approx(expected)


def test_a_prior_that_trips_early_does_not_look_cheap():
    tripped = Outcome(-50, 10, failed=True, median_reward=-5)
    assert failure_return([tripped, tripped]) == pytest.approx(-1000)


@pytest.mark.parametrize(
    ("lowest", "outcome", "counted", "failed"),
    [
        (-1000, Outcome(-50, 10, failed=True), -950, True),  # 90 steps at -10
        (-1000, Outcome(-50, 10), -50, False),  # a success
        (-1000, Outcome(-5050, 10, failed=True), -1000, True),
        (-1000, Outcome(-1001, 100), -1000, True),
        (-1000, Outcome(-1000, 100), -1000, False),
        (0, Outcome(300, 10, failed=True), 300, True),  # a fall has lost its rewards already
        (200, Outcome(300, 10, failed=True), 300, True),
    ],
)
def test_a_failure_is_charged_for_its_missing_steps(lowest, outcome, counted, failed):
    result = Valuation(lowest, 100).counted(outcome)
    assert (result.episode_return, result.failed, result.raw_return) == (counted, failed, outcome.episode_return)


def test_the_charge_is_discounted_like_the_return():
    valuation = Valuation(-7, 3, discount=0.5)  # -4 a step: -4 - 2 - 1
    assert valuation.counted(Outcome(-1, 1, failed=True)).episode_return == pytest.approx(-1 - 2 - 1)


def test_an_episode_that_costs_over_twice_the_limit_is_a_failure():
    valuation = Valuation.derive(GateSettings(max_cost=10), 100, [[Outcome(1, 100)]])
    counted = [valuation.counted(Outcome(1, 100, cost=cost)) for cost in (20, 21)]
    assert [(each.cost, each.failed) for each in counted] == [(20, False), (20, True)]
