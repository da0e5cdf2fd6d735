"""Rounds, with a learner and a target whose true returns the test chooses."""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.loop.fakes import LENGTH, FakeLearner, FakePolicy, FakeTarget, run_settings
from twbr_rllib.control.round_forecast import RoundForecast
from twbr_rllib.loop.rounds import LoggedEpisode, Logs, RoundRun
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.progress import silent

EPISODES = 30
ONE_PRIOR = {"cloned": 100.0}


def settings_for(rounds=10, priors=ONE_PRIOR, gate=None, **changes):
    gate = {"share": 0.65, "epsilon": 10.0, "delta": 0.05, "spending": "even"} | (gate or {})
    choice = {"delta_share": 0.5, "episodes": 4, "share": 0.25}
    budget = rounds * EPISODES * LENGTH
    return run_settings(budget=budget, gate=gate, prior_choice=choice, priors=dict.fromkeys(priors), **changes)


class Rig:
    def __init__(self, skill=200.0, spread=1.0, seed=0, priors=ONE_PRIOR, **changes):
        self.learner, self.target = FakeLearner(skill, priors), FakeTarget(spread)
        self.run = RoundRun(settings_for(priors=priors, **changes), LENGTH, self.learner)
        self.controller, self.policies = self.run.controller, dict(self.learner.priors())
        self.seeds, self.plans, self.played = itertools.count(seed * 10**4), [], []

    def plan(self, episodes=EPISODES):
        candidate = self.learner.candidate()
        self.policies[candidate.hash] = candidate
        return self.run.planner(EPISODES).plan(episodes, candidate.hash)

    def round(self, change=lambda request, episodes: episodes, meanwhile=lambda: None):
        plan, logs = self.plan(), []
        self.plans.append(plan)
        meanwhile()
        for request in plan.requests:
            policy = self.policies[request.policy_hash]
            played = (self.target.episode(policy, next(self.seeds), LENGTH) for _ in range(request.episodes))
            episodes = change(request, [LoggedEpisode(**vars(episode)) for episode in played])
            logs.append(Logs(episodes, is_whole=len(episodes) == request.episodes))
        self.played.append([episode for each in logs for episode in each.episodes])
        return self.run.finish_round(plan, logs, self.policies, silent)

    def withdraw(self, number, *, has_priors):
        return self.run.withdraw(self.played[number - 1], {number}, {number} if has_priors else set(), self.policies)


def shares(plan):
    return [(request.purpose, request.episodes) for request in plan.requests]


def aborting(purpose):
    """The first episode of that purpose stops after one step."""

    def change(request, episodes):
        first, *others = episodes
        cut = replace(first, transitions=first.transitions[:1], aborted=True, failed=True)
        return [cut, *others] if request.purpose is purpose else episodes

    return change


def test_the_first_round_measures_every_prior_and_the_second_tests_a_candidate():
    rig = Rig(priors={"offline": 100.0, "cloned": 50.0})
    assert shares(rig.plan()) == [(Purpose.PRIOR, 15), (Purpose.PRIOR, 15)]
    assert rig.round() is None
    assert shares(rig.plan()) == [(Purpose.COLLECT, 11), (Purpose.GATE, 19)]
    assert rig.plan().requests[0].prior == "offline"


def test_a_round_spends_its_whole_delta_on_one_look_at_all_its_episodes():
    rig = Rig(spread=20.0)
    rig.round()
    decision = rig.round()
    returns = [episode.total_reward() for episode in rig.played[1][-19:]]
    assert decision.delta == pytest.approx(0.025 / 9)
    assert decision.lower == pytest.approx(stats.t.ppf(0.025 / 9, 18, np.mean(returns), stats.sem(returns)))
    priors = [episode.total_reward() for episode in rig.played[0]]
    # The priors have half of delta, their first opening half of that, the upper bounds 3/4, and the first look half.
    assert decision.bar == pytest.approx(stats.t.isf(0.05 * 3 / 32, 29, np.mean(priors), stats.sem(priors)) - 10)


def test_all_rounds_together_spend_no_more_than_delta_and_then_the_run_ends():
    rig = Rig()
    decisions = [rig.round() for _ in range(10)]
    assert [decision.verdict for decision in decisions[1:]] == ["pass"] * 9
    assert sum(decision.delta for decision in decisions[1:]) == pytest.approx(0.025)
    assert rig.run.planner(EPISODES).episodes_left == 0
    assert rig.learner.rows == 10 * EPISODES * LENGTH


@pytest.mark.parametrize(("skill", "fewest", "most"), [(89.9, 0, 6), (125.0, 55, 60)])
def test_candidates_just_below_the_floor_are_seldom_certified_and_better_ones_are(skill, fewest, most):
    def ever_passes(seed):
        rig = Rig(skill, spread=20.0, seed=seed, rounds=4, gate={"baseline": 100.0})
        return "pass" in [decision.verdict for decision in (rig.round() for _ in range(4)) if decision]

    assert fewest <= sum(map(ever_passes, range(60))) <= most


@pytest.mark.parametrize("purpose", [Purpose.GATE, Purpose.COLLECT])
def test_a_round_that_lacks_any_episode_cannot_pass_and_still_spends_its_delta(purpose):
    rig = Rig()
    rig.round()
    decision = rig.round(lambda request, episodes: episodes[request.purpose is purpose :])
    assert (decision.verdict, rig.run.deployed.hash) == ("inconclusive", "cloned")
    assert rig.controller.certifier.calendar.delta_spent == pytest.approx(0.025 / 9)


def test_a_gate_with_no_episodes_spends_its_delta():
    rig = Rig()
    rig.round()
    assert rig.round(lambda request, episodes: []) is None
    assert rig.controller.certifier.calendar.delta_spent == pytest.approx(0.025 / 9)


def test_a_candidate_that_was_stopped_early_can_still_be_found_harmful():
    rig = Rig(skill=0.0)
    rig.round()
    assert rig.round(lambda request, episodes: episodes[:3]).verdict == "harmful"
    assert rig.learner.arguments("restart") == ["cloned", "cloned"]


def test_a_prior_with_its_best_episodes_left_out_sets_no_bar():
    rig = Rig(spread=20.0)
    rig.round(lambda request, episodes: sorted(episodes, key=LoggedEpisode.total_reward)[:20])
    assert shares(rig.plan()) == [(Purpose.PRIOR, 30)]
    assert rig.learner.rows == 20 * LENGTH


def test_a_round_that_is_voided_spends_its_gate_s_delta_all_the_same():
    rig = Rig()
    rig.round()
    assert rig.round(meanwhile=rig.controller.declare_change) is None
    assert rig.controller.certifier.calendar.delta_spent == pytest.approx(0.025 / 9)
    assert shares(rig.plan()) == [(Purpose.PRIOR, 15), (Purpose.GATE, 15)]
    assert rig.round(lambda request, episodes: episodes[request.purpose is Purpose.PRIOR :]) is None
    assert rig.controller.certifier.calendar.delta_spent == pytest.approx(2 * 0.025 / 9)


def test_giving_up_the_priors_round_until_it_suits_is_paid_for_each_time():
    rig = Rig(spread=20.0)
    for _ in range(2):
        rig.round(lambda request, episodes: episodes[1:])
    rig.round()
    returns = [episode.total_reward() for episode in rig.played[2]]
    upper = stats.t.isf(0.025 / 12 * 3 / 8, 29, np.mean(returns), stats.sem(returns))
    assert rig.controller.survey.choice.bar == pytest.approx(upper - 10)
    assert rig.controller.survey.delta_spent == pytest.approx(0.025 * (1 / 2 + 1 / 6 + 1 / 12))


def test_after_a_gap_the_bar_stands_and_only_a_new_sample_can_lower_it():
    rig = Rig(skill=0.0, spread=20.0)
    rig.round()
    bar = rig.controller.survey.choice.bar
    rig.round(lambda request, episodes: episodes[1:])
    rig.target.offset, bars = -50.0, []
    for _ in range(3):
        rig.round()
        bars.append(rig.controller.survey.choice.bar)
    returns = [episode.total_reward() for each in rig.played[2:] for episode in each[:11]][:30]
    upper = stats.t.isf(0.025 / 6 * 3 / 8, 29, np.mean(returns), stats.sem(returns))
    assert bars == [bar, bar, pytest.approx(upper - 10)]


def test_a_gate_that_a_withdrawal_broke_off_does_not_start_again_with_episodes_that_were_seen():
    rig = Rig(skill=160.0, gate={"return_range": (0, 200), "baseline": 140.0, "max_episodes": 57})
    assert [rig.round(), rig.round()] == [None, None]
    delta = rig.controller.certifier.gate.terms.delta
    assert rig.round(meanwhile=lambda: rig.withdraw(2, has_priors=False)) is None
    assert (rig.controller.certifier.gate, rig.controller.certifier.calendar.delta_spent) == (None, delta)


def test_an_abort_keeps_a_candidate_from_passing_where_returns_have_no_range():
    rig = Rig()
    rig.round()
    decision = rig.round(aborting(Purpose.GATE))
    assert (decision.verdict, decision.failures) == ("inconclusive", 1)


def test_an_abort_counts_as_the_lowest_return_of_the_range():
    rig = Rig(skill=-20.0, priors={"cloned": -200.0}, gate={"return_range": (-300, 0), "bound": "student"})
    rig.round()
    decision = rig.round(aborting(Purpose.GATE))
    assert (decision.verdict, decision.worst_return, decision.failures) == ("pass", -300, 1)


@pytest.mark.parametrize("gate", [{}, {"return_range": (0, 300), "bound": "student"}])
def test_an_abort_of_a_prior_lowers_its_standing_and_never_the_bar(gate):
    whole, aborted = Rig(gate=gate), Rig(gate=gate)
    whole.round()
    aborted.round(aborting(Purpose.PRIOR))
    before, after = (rig.controller.survey.choice for rig in (whole, aborted))
    assert after.bar >= before.bar
    assert after.records["cloned"].lower < before.records["cloned"].lower


def test_a_guaranteed_gate_goes_on_over_rounds_with_the_same_candidate():
    rig = Rig(skill=160.0, gate={"return_range": (0, 200), "baseline": 140.0, "max_episodes": 57})
    rig.round()
    tested, decisions = [], []
    while not any(decisions):
        tested.append(rig.plan().requests[-1].policy_hash)
        decisions.append(rig.round())
    assert len(tested) > 1
    assert set(tested) == {rig.run.deployed.hash}
    assert (decisions[-1].verdict, decisions[-1].episodes, decisions[-1].guaranteed) == ("pass", 19 * len(tested), True)


def test_withdrawing_a_gate_s_round_deploys_the_pass_before_it_and_refunds_nothing():
    rig = Rig()
    _, second, third = rig.round(), rig.round(), rig.round()
    spent = rig.run.summary().delta_spent
    assert rig.withdraw(3, has_priors=False) == [third.policy_hash]
    assert (rig.run.deployed.hash, rig.run.summary().delta_spent) == (second.policy_hash, spent)


def test_withdrawing_the_priors_episodes_voids_every_bar_and_measures_them_with_fresh_delta():
    rig = Rig()
    _, second, third = rig.round(), rig.round(), rig.round()
    spent = rig.run.summary().delta_spent
    assert rig.withdraw(1, has_priors=True) == [second.policy_hash, third.policy_hash]
    rig.learner = FakeLearner(200.0, ONE_PRIOR)
    rig.run.learn_again(rig.learner, [*rig.played[1], *rig.played[2]], silent)
    assert (rig.run.deployed.hash, rig.controller.certified, rig.learner.rows) == ("cloned", False, 60 * LENGTH)
    assert rig.run.summary().delta_spent == pytest.approx(spent + 0.025 / 6)
    assert shares(rig.plan()) == [(Purpose.PRIOR, 15), (Purpose.GATE, 15)]
    assert rig.round().verdict == "pass"


def best_only(purpose):
    def change(request, episodes):
        return sorted(episodes, key=LoggedEpisode.total_reward)[-3:] if request.purpose is purpose else episodes

    return change


def worst_of_the_priors(request, episodes):
    return sorted(episodes, key=LoggedEpisode.total_reward)[:4] if request.prior else episodes


CHANGES = [lambda request, episodes: episodes, lambda request, episodes: [], worst_of_the_priors]
CHANGES += [make(purpose) for make in (best_only, aborting) for purpose in (Purpose.PRIOR, Purpose.GATE)]
UPSETS = st.sampled_from([None, None, "change"]) | st.integers(0, 9)  # a number picks a round to withdraw


@given(
    st.lists(st.tuples(st.sampled_from(CHANGES), UPSETS), min_size=4, max_size=12),
    st.sampled_from([{}, {"max_episodes": 57}, {"spending": "harmonic", "count": 4}]),
    st.sampled_from([ONE_PRIOR, {"offline": 100.0, "cloned": 95.0}]),
)
def test_no_order_of_gaps_aborts_and_withdrawals_certifies_a_bad_candidate_or_frees_delta(rounds, gate, priors):
    """The floor is 90. The candidate's best episodes lie above that, and the priors' worst below its mean."""
    rig, withdrawn = Rig(skill=75.0, spread=30.0, priors=priors, gate=gate), set()

    def upset(kind):
        standing = sorted(set(range(1, len(rig.played) + 1)) - withdrawn)
        if kind == "change":
            rig.controller.declare_change()
        elif kind is not None and standing:
            withdrawn.add(number := standing[kind % len(standing)])
            rig.withdraw(number, has_priors=any(request.prior for request in rig.plans[number - 1].requests))

    for change, kind in rounds:
        if rig.run.planner(EPISODES).episodes_left < EPISODES:
            break
        calendar = rig.controller.certifier.calendar
        spent, is_new = calendar.delta_spent, rig.controller.certifier.gate is None
        rig.round(change, partial(upset, kind))
        assert rig.run.deployed.hash in priors
        assert rig.run.summary().delta_spent <= 0.05
        if is_new and rig.plans[-1].gate and rig.controller.certifier.gate is None:
            assert calendar.delta_spent > spent


def test_the_watch_voids_certificates_when_the_target_drifts():
    rig = Rig(skill=lambda updates: 200.0 if updates < 400 else 0.0, watch={"enabled": True})
    assert [rig.round() for _ in range(4)][1].verdict == "pass"
    rig.target.offset = -50.0
    rig.round()
    assert (rig.controller.drift_alarms, rig.run.deployed, rig.controller.certified) == (
        1,
        FakePolicy("cloned", 100.0),
        False,
    )


def test_a_gain_that_is_forecast_to_take_one_round_passes_about_half_the_time():
    forecast = RoundForecast(settings_for(), LENGTH, EPISODES, mean=100.0, spread=20.0)
    gain = next(gain for gain in range(100) if forecast.need(gain).rounds == 2)

    def passes(seed):
        rig = Rig(100.0 + gain, spread=20.0, seed=seed)
        rig.round()
        return rig.round().verdict == "pass"

    assert 0.35 < np.mean([passes(seed) for seed in range(80)]) < 0.7
