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
from twbr_rllib.batch.control.forecast import RoundForecast
from twbr_rllib.batch.control.planner import Candidates
from twbr_rllib.batch.run import LoggedEpisode, Logs, RoundRun
from twbr_rllib.control.answer import conclude
from twbr_rllib.errors import InputError
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.messages import silent

EPISODES = 30
GATES = 8  # in ten rounds: the first is the priors', and the pilot shares its gate with the third
ONE_PRIOR = {"cloned": 100.0}
PRIOR, COLLECT, TRIAL, GATE = Purpose.PRIOR, Purpose.COLLECT, Purpose.TRIAL, Purpose.GATE
STUDENT = {"bound": "student"}  # for the tests of a fixed-sample bound, and of the delta that it gives to the priors


def settings_for(rounds=10, priors=ONE_PRIOR, gate=None, **changes):
    gate = {"share": 0.65, "epsilon": 10.0, "delta": 0.05, "spending": "even", "count": rounds} | (gate or {})
    choice = {"delta_share": 0.5, "episodes": 4, "share": 0.25}
    budget = rounds * EPISODES * LENGTH
    return run_settings(budget=budget, gate=gate, prior_choice=choice, priors=dict.fromkeys(priors), **changes)


def as_played(request, episodes):
    return episodes


class Rig:
    """A prior of 100 has a floor of 90 and a failure return of 0, so a total loss is 90."""

    def __init__(self, skill=200.0, spread=1.0, seed=0, priors=ONE_PRIOR, **changes):
        self.learner, self.target = FakeLearner(skill, priors), FakeTarget(spread)
        self.run = RoundRun(settings_for(priors=priors, **changes), LENGTH, self.learner, EPISODES)
        self.controller, self.policies = self.run.controller, dict(self.learner.priors())
        self.account, self.gate_schedule = self.controller.account, self.controller.certifier.gate_schedule
        self.seeds, self.plans, self.played = itertools.count(seed * 10**4), [], []

    def plan(self, episodes=EPISODES):
        tested = self.learner.candidate()
        exploring = replace(tested, hash=f"{tested.hash}, with noise")
        self.policies |= {tested.hash: tested, exploring.hash: exploring}
        return self.run.planner.plan(episodes, Candidates(tested.hash, exploring.hash))

    def round(self, change=as_played, meanwhile=lambda: None, plan=None):
        plan, logs = plan or self.plan(), []
        self.plans.append(plan)
        meanwhile()
        for request in plan.requests:
            policy = self.policies[request.policy_hash]
            played = (self.target.episode(policy, next(self.seeds), LENGTH) for _ in range(request.episodes))
            episodes = change(request, [LoggedEpisode(**vars(episode)) for episode in played])
            logs.append(Logs(episodes, is_whole=len(episodes) == request.episodes))
        self.played.append([episode for each in logs for episode in each.episodes])
        self.result = self.run.finish_round(plan, logs, self.policies, silent)
        return self.result.decision

    def verdict(self):
        """Plays rounds until a gate has one."""
        return next(filter(None, (self.round() for _ in range(10))))

    def certify(self, **options):
        return self.round(plan=self.run.planner.plan_to_certify(None), **options)

    def withdraw(self, number, *, has_priors):
        return self.run.withdraw(self.played[number - 1], {number}, {number} if has_priors else set(), self.policies)

    def learn_again(self, *numbers):
        self.controller.settle()
        self.learner = FakeLearner(self.learner.skill, self.learner.prior_means)
        kept = [(self.plans[number - 1], episode) for number in numbers for episode in self.played[number - 1]]
        self.run.learn_again(self.learner, kept, silent)


def shares(plan):
    return [(request.purpose, request.episodes) for request in plan.requests]


def tried(plan):
    return sum(request.episodes for request in plan.requests if request.purpose.is_a_candidates)


def aborting(purpose):
    """The first episode of that purpose stops after one step."""

    def change(request, episodes):
        first, *others = episodes
        cut = replace(first, transitions=first.transitions[:1], aborted=True, failed=True)
        return [cut, *others] if request.purpose is purpose else episodes

    return change


def stopping_at_a_fall(purpose):
    """The operator follows the plan: the second episode of that purpose fails, and the candidate plays no more."""

    def change(request, episodes):
        if not request.purpose.is_a_candidates:
            return episodes
        is_the_one = request.purpose is purpose and request.policy_hash.endswith("noise") == (purpose is TRIAL)
        return [episodes[0], replace(episodes[-1], failed=True)] if is_the_one else episodes[:1]

    return change


def test_the_first_round_measures_every_prior_and_the_second_tests_a_candidate():
    rig = Rig(priors={"offline": 100.0, "cloned": 50.0})
    assert shares(rig.plan()) == [(PRIOR, 15), (PRIOR, 15)]
    assert rig.round() is None
    assert shares(rig.plan())[1:] == [(GATE, 3)]
    assert rig.plan().requests[0].prior == "offline"


@pytest.mark.parametrize("gate", [{}, STUDENT, {"trials": False}, {"max_failure_rate": 0.5}])
def test_an_operator_who_never_stops_sees_three_failures_of_a_first_candidate_that_always_fails(gate):
    rig = Rig(skill=-50.0, gate=gate)
    for _ in range(5):
        rig.round()
    assert [tried(plan) for plan in rig.plans] == [0, 3, 0, 0, 0]
    assert rig.run.summary().candidate_failures == 3


@pytest.mark.parametrize("gate", [{}, STUDENT])
@pytest.mark.parametrize("most", [1, 2, 3])
def test_a_promising_pilot_s_gate_goes_on_with_the_same_candidate_even_if_it_is_shorter_than_a_gate(most, gate):
    rig = Rig(skill=lambda updates: 120.0 + updates / 1000, gate=gate | {"max_failures": most})
    assert [rig.round(), rig.round()] == [None, None]
    pilot, sequel = rig.plans[1], rig.plan()
    assert (tried(pilot), pilot.is_pilot, sequel.is_pilot, sequel.goes_on) == (most, True, False, True)
    assert sequel.requests[-1] == replace(pilot.requests[-1], episodes=19)
    assert rig.verdict().verdict == "pass"


@pytest.mark.parametrize("gate", [{}, STUDENT])
def test_a_pilot_that_is_not_promising_ends_its_gate(gate):
    rig = Rig(skill=90.2, spread=0.0, gate=gate | {"baseline": 101.0, "max_failures": 1})
    rig.round()
    rig.round()
    assert tried(rig.plans[1]) == 1
    assert not rig.plan().goes_on


def test_a_last_round_with_too_few_failures_left_holds_only_a_gate_that_can_be_finished_later():
    betting, student = (Rig(rounds=2, gate=gate | {"max_failures": 2}) for gate in ({}, STUDENT))
    student.round()
    assert (tried(student.plan()), "a pilot of 2" in student.plan().why_no_candidate) == (0, True)
    betting.round()
    assert (betting.round().episodes, betting.certify().verdict) == (2, "pass")


def test_a_failure_brings_back_a_pilot_of_the_failures_that_are_left():
    rig = Rig()
    rig.round()
    rig.round()
    rig.round(aborting(TRIAL))
    rig.round()
    assert [plan.is_pilot for plan in rig.plans] == [False, True, False, True]
    assert tried(rig.plans[3]) == 2
    assert tried(rig.plan()) > 3


def test_a_late_failure_a_withdrawal_and_a_change_each_bring_back_the_pilot():
    late, withdrawn, changed = rigs = Rig(), Rig(), Rig()
    for rig in rigs:
        rig.round()
        rig.round()
    fall = replace(late.played[1][-1], seed=999, failed=True)
    late.run.take_late(late.plans[1], late.plans[1].requests[-1], fall, was_booked=False)
    withdrawn.withdraw(2, has_priors=False)
    withdrawn.learn_again(1)
    changed.run.declare_change(silent)
    assert [tried(rig.plan()) for rig in rigs] == [2, 3, 3]


def test_there_is_no_pilot_where_the_prior_fails_so_often_that_failures_have_no_limit():
    rig = Rig()
    rig.round(lambda request, episodes: [replace(each, failed=at < 15) for at, each in enumerate(episodes)])
    assert (rig.plan().is_pilot, shares(rig.plan())[-1]) == (False, (GATE, 19))


def test_once_the_balance_has_grown_trials_take_all_but_the_gate_s_needs_and_the_watch_s_tenth():
    rig = Rig()
    rig.round()
    assert rig.verdict().guaranteed
    (_, kept), (_, trials), (_, tested) = shares(rig.plan())
    # No test of a candidate with G = 200 / 90 needs fewer than ln(7 / 0.05) / ln G = 6.2 episodes.
    assert (kept, trials) == (3, 27 - tested)
    assert 7 <= tested <= 12
    assert rig.round().verdict == "pass"


@pytest.mark.parametrize(("changes", "played"), [({"gate": {"trials": False}}, 2), ({"rounds": 3}, 2)])
def test_there_are_no_trials_under_the_strict_rule_or_in_the_last_round(changes, played):
    rig = Rig(**changes)
    for _ in range(played):
        rig.round()
    assert [purpose for purpose, _ in shares(rig.plan())] == [COLLECT, GATE]


def test_a_small_allowance_limits_the_gate_and_the_plan_says_what_can_be_lost():
    rig = Rig(skill=100.0, spread=0.0, rounds=4, gate={"allowance": 200.0, "count": 1})
    rig.round()
    rig.round()
    plan = rig.plan()  # the prior's 57 episodes have earned 10 each, and so have the pilot's 3
    assert shares(plan) == [(COLLECT, 22), (GATE, 8)]
    assert (plan.stakes.balance, plan.stakes.most_loss, plan.stakes.stop_after) == (800, 720, 1)


def test_without_cover_the_deployed_policy_plays_until_it_has_earned_a_gate():
    rig = Rig(spread=0.0, gate={"allowance": 0.0, "epsilon": 2.0})
    rig.round()
    assert shares(rig.plan()) == [(COLLECT, 30)]
    assert "the balance is 60" in rig.plan().why_no_candidate
    rig.round()
    assert shares(rig.plan()) == [(COLLECT, 29), (TRIAL, 1)]


def test_a_candidate_that_cannot_pass_gets_trials_and_probes_and_spends_no_delta_until_it_can():
    rig = Rig(skill=lambda updates: 85.0 if updates < 700 else 200.0)
    rig.round()
    assert rig.round().verdict == "harmful"
    spent = rig.gate_schedule.delta_spent
    for answer in ("keep_controller", "better_so_far"):
        rig.round()
        *_, noisy, probes = rig.plans[-1].requests
        assert (noisy.purpose, probes.purpose, probes.policy_hash) == (TRIAL, TRIAL, rig.plans[-1].probe)
        assert (rig.gate_schedule.delta_spent, conclude(rig.controller).answer) == (spent, answer)
    assert rig.round().verdict == "pass"


def test_a_gain_of_a_fifth_is_certified_over_two_rounds_and_is_better_so_far_between_them():
    rig = Rig(skill=120.0, spread=5.0)
    assert [rig.round(), rig.round()] == [None, None]
    summary = rig.run.summary()
    assert summary.answer == "better_so_far"
    decision = rig.round()
    assert (decision.verdict, decision.episodes) == ("pass", 3 + min(summary.episodes_needed, 19))
    assert decision.episodes <= 27
    assert decision.policy_hash == rig.plans[1].requests[-1].policy_hash
    assert (rig.run.summary().answer, rig.run.summary().returns_from) == ("certified", "budget")
    assert rig.run.summary().final_return == pytest.approx(decision.mean)


def test_certifying_plays_just_the_episodes_that_are_needed_past_the_budget_and_pays_delta_once():
    rig = Rig(skill=106.0, rounds=2)
    rig.round()
    assert rig.round().verdict == "inconclusive"
    needed = conclude(rig.controller).episodes_needed
    assert rig.run.planner.episodes_left == 0
    assert (rig.certify().verdict, shares(rig.plans[-1])) == ("pass", [(GATE, needed)])
    assert [(row.episodes, row.delta) for row in rig.run.history.gates] == [(3 + needed, 0.05)]
    assert (rig.run.summary().delta_spent, rig.run.planner.episodes_left) == (0.05, 0)


def test_certifying_stays_within_the_account():
    rig = Rig(skill=101.0, spread=0.0, rounds=2, gate={"allowance": 0.0})
    rig.round()
    rig.round()
    assert conclude(rig.controller).episodes_needed > 6
    assert shares(rig.run.planner.plan_to_certify(None)) == [(GATE, 6)]  # 57 × 10 + 3 × 11 earned, and 90 each
    rig.account.balance = 89.0
    with pytest.raises(InputError, match="the balance is 89"):
        rig.run.planner.plan_to_certify(None)


def test_what_student_s_t_passed_is_only_better_so_far_until_a_guaranteed_gate_has_passed_it():
    rig = Rig(rounds=2, gate=STUDENT)
    rig.round()
    passed = rig.round()
    assert (passed.verdict, rig.controller.certified, rig.run.summary().answer) == ("pass", False, "better_so_far")
    decision = rig.certify()
    assert (decision.policy_hash, decision.bound, rig.controller.certified) == (passed.policy_hash, "betting", True)
    assert rig.run.summary().delta_spent <= 0.05
    rig.withdraw(3, has_priors=False)
    assert (rig.run.deployed.hash, rig.controller.certified) == ("cloned", False)


def test_a_fixed_sample_bound_spends_its_whole_delta_on_one_look_after_the_pilot_and_the_next_round():
    rig = Rig(spread=20.0, gate=STUDENT)
    decision = rig.verdict()
    returns = [episode.total_reward() for episode in (*rig.played[1][-3:], *rig.played[2][-19:])]
    assert decision.delta == pytest.approx(0.025 / GATES)
    assert decision.lower == pytest.approx(stats.t.ppf(0.025 / GATES, 21, np.mean(returns), stats.sem(returns)))
    priors = [episode.total_reward() for episode in rig.played[0]]
    # The priors have half of delta, their first opening half of that, the upper bounds 3/4, and the first look half.
    assert decision.bar == pytest.approx(stats.t.isf(0.05 * 3 / 32, 29, np.mean(priors), stats.sem(priors)) - 10)


def test_all_rounds_together_spend_no_more_than_delta_and_then_the_run_ends():
    rig = Rig(skill=lambda updates: 200.0 + updates / 10)
    decisions = [rig.round() for _ in range(10)]
    assert [decision.verdict for decision in decisions[2:]] == ["pass"] * GATES
    assert sum(decision.delta for decision in decisions[2:]) == pytest.approx(0.05)
    assert rig.run.summary().delta_spent == pytest.approx(0.05)
    assert rig.run.planner.episodes_left == 0
    assert rig.learner.rows == 10 * EPISODES * LENGTH


@pytest.mark.parametrize(("skill", "fewest", "most"), [(89.9, 0, 3), (125.0, 27, 30)])
def test_candidates_just_below_the_floor_are_seldom_certified_and_better_ones_are(skill, fewest, most):
    def ever_passes(seed):
        rig = Rig(skill, spread=20.0, seed=seed, rounds=4, gate={"baseline": 100.0})
        return any(decision and decision.verdict == "pass" for decision in (rig.round() for _ in range(4)))

    assert fewest <= sum(map(ever_passes, range(30))) <= most


@pytest.mark.parametrize("purpose", [GATE, TRIAL, COLLECT])
def test_a_round_that_lacks_any_episode_cannot_pass_and_still_spends_its_delta(purpose):
    rig = Rig()
    rig.round()
    rig.round()
    decision = rig.round(lambda request, episodes: episodes[request.purpose is purpose :])
    assert (decision.verdict, rig.run.deployed.hash) == ("inconclusive", "cloned")
    assert rig.gate_schedule.delta_spent == pytest.approx(0.05 / GATES)
    assert rig.controller.certifier.unfinished is None
    assert all(row.balance is not None for row in rig.run.history.episodes[30:])


def test_a_gate_with_no_episodes_spends_its_delta():
    rig = Rig()
    rig.round()
    assert rig.round(lambda request, episodes: []) is None
    assert rig.gate_schedule.delta_spent == pytest.approx(0.05 / GATES)


def test_a_candidate_that_was_stopped_early_can_still_be_found_harmful():
    rig = Rig(skill=20.0)
    rig.round()
    assert rig.round(lambda request, episodes: episodes[:3]).verdict == "harmful"
    assert rig.learner.arguments("restart") == ["cloned", "cloned"]


@pytest.mark.parametrize("purpose", [GATE, TRIAL])
def test_a_stop_at_the_first_failure_is_a_harmful_verdict(purpose):
    rig = Rig()
    rig.round()
    rig.round()
    decision = rig.round(stopping_at_a_fall(purpose))
    assert (decision.verdict, decision.reason, rig.result.is_stopped) == ("harmful", "failures", True)
    assert (rig.learner.arguments("restart"), rig.run.summary().candidate_failures) == (["cloned", "cloned"], 1)
    assert len(rig.controller.priors.choice.records["cloned"].outcomes) == 57 + rig.plans[2].requests[0].episodes


def test_after_three_failures_no_round_has_a_candidate():
    rig = Rig()
    rig.round()
    for _ in range(3):
        rig.round()  # a pilot
        rig.round(stopping_at_a_fall(TRIAL))
    assert shares(rig.plan()) == [(COLLECT, 30)]
    assert "failed in 3 episodes" in rig.plan().why_no_candidate
    assert rig.run.summary().answer == "keep_controller"


@pytest.mark.parametrize(("falls", "stop_after"), [(0, 1), (1, 3), (15, None)])
def test_the_stop_rule_follows_how_often_the_prior_fails(falls, stop_after):
    rig = Rig()
    rig.round(lambda request, episodes: [replace(each, failed=at < falls) for at, each in enumerate(episodes)])
    assert rig.plan().stakes.stop_after == stop_after


def test_a_return_below_the_failure_return_is_a_failure_and_counts_as_that_return():
    rig = Rig(skill=-500.0, spread=0.0)
    rig.round()
    balance = rig.account.balance
    decision = rig.round(lambda request, episodes: episodes[: request.purpose is GATE])
    assert (decision.verdict, decision.mean, decision.worst_return, decision.failures) == ("harmful", 0, -500, 1)
    assert rig.account.balance == balance - 90


def test_a_prior_with_its_best_episodes_left_out_sets_no_bar():
    rig = Rig(spread=20.0)
    rig.round(lambda request, episodes: sorted(episodes, key=LoggedEpisode.total_reward)[:20])
    assert shares(rig.plan()) == [(PRIOR, 30)]
    assert rig.learner.rows == 20 * LENGTH


def test_a_round_that_is_voided_spends_its_gate_s_delta_all_the_same():
    rig = Rig()
    rig.round()
    assert rig.round(meanwhile=rig.controller.declare_change) is None
    assert rig.gate_schedule.delta_spent == pytest.approx(0.05 / GATES)
    assert shares(rig.plan()) == [(PRIOR, 27), (GATE, 3)]
    assert rig.round(lambda request, episodes: episodes[request.purpose is PRIOR :]) is None
    assert rig.gate_schedule.delta_spent == pytest.approx(2 * 0.05 / GATES)


def test_giving_up_the_priors_round_until_it_suits_is_paid_for_each_time():
    rig = Rig(spread=20.0, gate=STUDENT)
    for _ in range(2):
        rig.round(lambda request, episodes: episodes[1:])
    rig.round()
    returns = [episode.total_reward() for episode in rig.played[2]]
    upper = stats.t.isf(0.025 / 12 * 3 / 8, 29, np.mean(returns), stats.sem(returns))
    assert rig.controller.priors.choice.bar == pytest.approx(upper - 10)
    assert rig.controller.priors.delta_spent == pytest.approx(0.025 * (1 / 2 + 1 / 6 + 1 / 12))


def test_after_a_gap_the_bar_stands_and_only_a_new_sample_can_lower_it():
    rig = Rig(skill=60.0, spread=10.0, gate=STUDENT | {"trials": False, "allowance": 1e6}, watch={"enabled": False})
    rig.round()
    bar = rig.controller.priors.choice.bar
    rig.round(lambda request, episodes: episodes[1:])
    rig.target.offset, bars = -20.0, []
    for _ in range(3):
        rig.round()
        bars.append(rig.controller.priors.choice.bar)
    returns = [episode.total_reward() for each in rig.played[2:] for episode in each[:11]][:30]
    upper = stats.t.isf(0.025 / 6 * 3 / 8, 29, np.mean(returns), stats.sem(returns))
    assert bars == [bar, bar, pytest.approx(upper - 10)]


def test_a_gate_that_a_withdrawal_broke_off_does_not_start_again_with_episodes_that_were_seen():
    rig = Rig(skill=115.0)
    assert [rig.round(), rig.round()] == [None, None]
    delta = rig.controller.certifier.gate.terms.delta
    assert rig.round(meanwhile=lambda: rig.withdraw(2, has_priors=False)) is None
    assert (rig.controller.certifier.gate, rig.gate_schedule.delta_spent) == (None, delta)


@pytest.mark.parametrize(("gate", "lowest"), [({}, -400), ({"return_range": (-300, 0)}, -300)])
def test_a_candidate_s_abort_is_a_failure_and_a_total_loss(gate, lowest):
    rig = Rig(skill=-20.0, spread=0.0, priors={"cloned": -200.0}, gate=gate)
    rig.round()
    decision = rig.round(aborting(GATE))
    assert (decision.verdict, decision.worst_return, decision.failures) == ("harmful", lowest, 1)
    assert [row.counted_return for row in rig.run.history.episodes if row.failed] == [lowest]


@pytest.mark.parametrize("gate", [{}, {"return_range": (0, 300)}])
def test_an_abort_of_a_prior_lowers_its_standing_and_never_the_bar(gate):
    whole, aborted = Rig(gate=gate), Rig(gate=gate)
    whole.round()
    aborted.round(aborting(PRIOR))
    before, after = (rig.controller.priors.choice for rig in (whole, aborted))
    assert after.bar >= before.bar
    assert after.records["cloned"].lower < before.records["cloned"].lower
    assert aborted.plan().stakes.stop_after == 1


def test_withdrawing_a_gate_s_round_deploys_the_pass_before_it_takes_its_gains_and_refunds_nothing():
    rig = Rig(skill=lambda updates: 200.0 + updates / 10)
    second = rig.verdict()
    balance, third = rig.account.balance, rig.round()
    spent = rig.run.summary().delta_spent
    assert rig.withdraw(4, has_priors=False) == [third.policy_hash]
    rig.learn_again(1, 2, 3)
    assert (rig.run.deployed.hash, rig.run.summary().delta_spent) == (second.policy_hash, spent)
    assert rig.account.balance == pytest.approx(balance)


def test_a_withdrawal_refunds_no_loss_and_no_failure_even_when_the_priors_are_measured_again():
    rig = Rig(skill=-50.0, spread=0.0, gate={"max_failures": 100})
    rig.round()
    rig.round()
    rig.withdraw(2, has_priors=True)
    rig.withdraw(1, has_priors=True)
    rig.learn_again()
    # The allowance of 21 total losses is left, less those of 19 + 5 episodes.
    assert (rig.account.balance, rig.run.summary().candidate_failures) == (-3 * 90, 24)
    rig.target.offset = -200.0  # by which the failure return falls below -50, and the allowance stays
    rig.round()
    assert (rig.account.balance, rig.account.failures) == (-3 * 90 + 30 * 10, 24)


def test_withdrawing_the_priors_episodes_voids_every_bar_and_a_candidate_is_tested_while_they_are_measured():
    rig = Rig(skill=lambda updates: 200.0 + updates / 10)
    second, third = rig.verdict(), rig.round()
    assert rig.withdraw(1, has_priors=True) == [second.policy_hash, third.policy_hash]
    rig.learn_again(2, 3, 4)
    assert (rig.run.deployed.hash, rig.controller.certified, rig.learner.rows) == ("cloned", False, 90 * LENGTH)
    assert shares(rig.plan()) == [(PRIOR, 15), (GATE, 15)]
    assert rig.round().verdict == "pass"


def best_only(purpose):
    def change(request, episodes):
        return sorted(episodes, key=LoggedEpisode.total_reward)[-3:] if request.purpose is purpose else episodes

    return change


def worst_of_the_priors(request, episodes):
    return sorted(episodes, key=LoggedEpisode.total_reward)[:4] if request.prior else episodes


CHANGES = [as_played, lambda request, episodes: [], worst_of_the_priors]
CHANGES += [make(purpose) for make in (best_only, aborting) for purpose in (PRIOR, GATE)]
UPSETS = st.sampled_from([None, None, "change"]) | st.integers(0, 9)  # a number picks a round to withdraw
SEVERAL_PRIORS = {"offline": 100.0, "cloned": 95.0}


def upset(rig, withdrawn, kind):
    standing = sorted(set(range(1, len(rig.played) + 1)) - withdrawn)
    if kind == "change":
        rig.controller.declare_change()
    elif kind is not None and standing:
        withdrawn.add(number := standing[kind % len(standing)])
        rig.withdraw(number, has_priors=any(request.prior for request in rig.plans[number - 1].requests))


@given(
    st.lists(st.tuples(st.sampled_from(CHANGES), UPSETS), min_size=4, max_size=12),
    st.sampled_from([{}, {"trials": False}, STUDENT | {"max_episodes": 57}, {"spending": "harmonic", "count": 4}]),
    st.sampled_from([ONE_PRIOR, SEVERAL_PRIORS]),
)
def test_no_order_of_gaps_aborts_and_withdrawals_certifies_a_bad_candidate_or_frees_delta(rounds, gate, priors):
    """The floor is 90. The candidate's best episodes lie above that, and the priors' worst below its mean."""
    rig, withdrawn = Rig(skill=75.0, spread=30.0, priors=priors, gate=gate), set()
    for change, kind in rounds:
        if rig.run.planner.episodes_left < EPISODES:
            break
        spent, is_new = rig.gate_schedule.delta_spent, rig.controller.certifier.gate is None
        rig.round(change, partial(upset, rig, withdrawn, kind))
        assert rig.run.deployed.hash in priors
        assert rig.run.summary().delta_spent <= 0.05 + 1e-12
        if is_new and rig.plans[-1].gate and rig.controller.certifier.gate is None:
            assert rig.gate_schedule.delta_spent > spent


@pytest.mark.parametrize("seed", range(24))
def test_no_sequence_of_rounds_overdraws_the_account(seed):
    """Candidates swing between large gains and worse than total losses, and the operator never stops one."""
    rng, withdrawn = np.random.default_rng(seed), set()
    sign = (1, -1)[seed % 2]
    priors = {name: sign * mean for name, mean in (ONE_PRIOR, SEVERAL_PRIORS)[seed // 2 % 2].items()}
    gate = {"max_failures": 10**6, "allowance": (None, 0.0, 400.0)[seed % 3]}

    def skill(updates):
        return sign * 100 + rng.choice([-1000, -1000, -60, 15, 90])

    rig = Rig(skill, spread=30.0, seed=seed, priors=priors, gate=gate)
    for _ in range(8):
        kind = [None, None, None, None, "change", 0, 1, 2][rng.integers(8)]
        is_better, earlier = conclude(rig.controller).answer == "better_so_far", rig.run.history.episodes
        if is_better and rig.account.affordable and rng.random() < 0.5:
            plan = rig.run.planner.plan_to_certify(None)
        elif (left := rig.run.planner.episodes_left) >= 10:
            plan = rig.plan(min(int(rng.integers(10, 50)), left))
        else:
            break
        rig.target.offset = rng.choice([0, 0, -40])  # so that the deployed policy loses too, and the floor moves
        rig.round(CHANGES[rng.choice([0, 0, 0, 2, 4, 6])], partial(upset, rig, withdrawn, kind), plan)
        rows = [row for row in rig.run.history.episodes if row not in earlier and row.purpose.is_a_candidates]
        for row in rows:
            assert row.balance >= max(plan.stakes.balance - plan.stakes.most_loss, 0) - 1e-6


def test_the_watch_voids_certificates_and_the_learner_forgets_when_the_target_drifts():
    rig = Rig(skill=lambda updates: 200.0 if updates < 700 else 150.0, gate={"trials": False})
    assert [rig.round() for _ in range(5)][2].verdict == "pass"
    rig.target.offset = -50.0
    rig.round()
    assert (rig.controller.drift_alarms, rig.run.deployed, rig.controller.certified) == (
        1,
        FakePolicy("cloned", 100.0),
        False,
    )
    assert rig.learner.calls[-1] == ("forget", 5 * EPISODES * LENGTH)


@pytest.mark.parametrize("aborted", [False, True])
def test_a_sound_prior_s_three_falls_in_a_row_raise_an_alarm_and_an_outage_does_not(aborted):
    def ending_badly(request, episodes):
        spoilt = 3 * (request.purpose is COLLECT)
        return [*(replace(each, failed=True, aborted=aborted) for each in episodes[:spoilt]), *episodes[spoilt:]]

    rig = Rig()
    rig.round()
    rig.round(ending_badly)
    assert rig.controller.drift_alarms == (not aborted)


def test_rows_from_before_a_change_are_never_learned_again():
    rig = Rig()
    rig.round()
    rig.round(lambda request, episodes: episodes[1:])
    rig.run.declare_change(silent)
    rows = rig.learner.rows
    assert rig.learner.calls[-1] == ("forget", rows)
    late = LoggedEpisode(**vars(rig.target.episode(rig.policies["cloned"], 999, LENGTH)))
    rig.run.take_late(rig.plans[1], rig.plans[1].requests[0], late, was_booked=False)
    assert rig.learner.rows == rows
    rig.round()
    rig.round()
    rig.withdraw(4, has_priors=False)
    rig.learn_again(1, 2, 3)
    assert rig.learner.rows == EPISODES * LENGTH


@pytest.mark.parametrize("gate", [{}, STUDENT])
def test_a_gain_that_is_forecast_to_take_the_pilot_and_one_round_passes_about_half_the_time(gate):
    forecast = RoundForecast(settings_for(gate=gate), LENGTH, EPISODES, mean=100.0, spread=20.0)
    gain = next(gain for gain in range(100) if forecast.need(gain).rounds == 3)

    def passes(seed):
        rig = Rig(100.0 + gain, spread=20.0, seed=seed, gate=gate)
        return any(decision and decision.verdict == "pass" for decision in (rig.round() for _ in range(3)))

    assert 0.35 < np.mean([passes(seed) for seed in range(60)]) < 0.7
