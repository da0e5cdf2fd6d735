import pytest

from twbr_rllib.bounds.catalog import BOUNDS
from twbr_rllib.control.episodes import Outcome
from twbr_rllib.control.gate import Gate, Terms
from twbr_rllib.records.rows import Verdict
from twbr_rllib.settings.gate import GateSettings


def judged(outcomes, most=5, bound="student", against=None, **settings):
    """The row of a gate with a bar of 100 and a floor of 90, which draws on the outcomes until it decides."""
    gate = Gate(GateSettings(**settings), BOUNDS[bound], Terms(100, 90, 0.02, most, 0, **against or {}))
    supply = (each if isinstance(each, Outcome) else Outcome(each, 1) for each in outcomes)
    while gate.verdict is None:
        gate.add([next(supply) for _ in range(gate.next_wave)])
    return gate.row(0, "candidate", gate.verdict, guaranteed=False)


@pytest.mark.parametrize(
    ("returns", "verdict", "episodes"),
    [
        ([119, 120, 121], Verdict.PASS, 3),
        ([110, 120, 130, 120, 120], Verdict.PASS, 5),
        ([90, 120, 150, 80, 160], Verdict.INCONCLUSIVE, 5),
        ([94, 95, 96], Verdict.INCONCLUSIVE, 3),  # surely below the bar, but above the floor
        ([50, 80, 110], Verdict.INCONCLUSIVE, 3),
        ([79, 80], Verdict.HARMFUL, 2),
    ],
)
def test_verdicts_and_their_cost(returns, verdict, episodes):
    row = judged(returns)
    assert (row.verdict, row.episodes, row.worst_return) == (verdict, episodes, min(returns))


def test_a_certificate_states_its_bound_and_the_failure_rate_that_it_cannot_rule_out():
    row = judged([119, 120, 121])
    assert row.lower == pytest.approx(120 - 6.9646 / 3**0.5, abs=1e-3)  # t at 0.01, with two degrees of freedom
    assert row.failures == 0
    assert 1 - 0.02 ** (1 / 3) < row.failure_rate_upper < 1 - 0.01 ** (1 / 3)  # a little above the exact bound


def test_harm_ends_a_gate_before_its_first_look():
    assert judged([10, 11, 12], most=50, episodes=30).episodes == 2


@pytest.mark.parametrize(
    ("costs", "verdict"),
    [([1, 2, 3], Verdict.PASS), ([5, 12, 9, 13, 6], Verdict.INCONCLUSIVE), ([20, 21, 22], Verdict.HARMFUL)],
)
def test_a_good_return_does_not_excuse_a_high_cost(costs, verdict):
    row = judged([Outcome(200, 1, cost=cost) for cost in costs], max_cost=10)
    assert row.verdict == verdict
    assert (row.cost_upper <= 10) == (verdict == Verdict.PASS)


def test_a_failure_limit_takes_hardly_more_episodes_than_any_test_must():
    # 0.8^n falls below 0.02 at n = 18.
    row = judged([200] * 45, most=45, max_failure_rate=0.2)
    assert (row.verdict, 18 <= row.episodes <= 20) == (Verdict.PASS, True)


@pytest.mark.parametrize(("prior_rate", "verdict"), [(0, "harmful"), (0.25, "inconclusive"), (0.6, "pass")])
def test_a_candidate_that_fails_more_often_than_the_prior_does_not_pass(prior_rate, verdict):
    every_other = [Outcome(300, 1, failed=bool(number % 2)) for number in range(20)]
    row = judged(every_other, 20, "betting", {"prior_failure_rate": prior_rate})
    assert (row.verdict, row.reason) == (verdict, None if verdict == "pass" else "failures")


@pytest.mark.parametrize(("deployed", "verdict"), [(280, "pass"), (320, "inconclusive")])
def test_a_wide_spread_does_not_let_a_worse_mean_replace_the_deployed_policy(deployed, verdict):
    assert judged([300, 100, 500] * 7, 21, "betting", {"deployed_return": deployed}).verdict == verdict


@pytest.mark.parametrize(("cost", "verdict"), [(2, "pass"), (9.9, "inconclusive")])
def test_the_default_bound_certifies_a_cost_with_no_range(cost, verdict):
    assert judged([Outcome(300, 1, cost=cost)] * 20, 20, "betting", max_cost=10).verdict == verdict


@pytest.mark.parametrize(("is_last", "episodes"), [(True, 20), (False, 3)])
def test_only_the_last_gate_plays_on_when_it_cannot_pass_in_time(is_last, episodes):
    row = judged([102] * 20, 20, "betting", {"is_last": is_last})
    assert (row.verdict, row.episodes) == ("inconclusive", episodes)


def test_a_candidate_that_keeps_failing_is_harmful_whatever_its_return():
    assert judged([Outcome(200, 1, failed=True)] * 3, most=45, max_failure_rate=0.2).verdict == Verdict.HARMFUL
