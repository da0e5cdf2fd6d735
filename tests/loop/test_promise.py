"""What the default settings promise, counted on a target that keeps its own journal."""

from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.loop.fakes import LENGTH, FakeLearner, FakeTarget, finish, start
from twbr_rllib.errors import InputError

PID = {"pid": -100.0}


@dataclass
class Plant(FakeTarget):
    """Rewards are costs. Where `trips(policy, purpose)`, the episode ends early, and so do its costs."""

    trips: object = lambda policy, purpose: False
    ending: dict = field(default_factory=lambda: {"failed": True})
    trip_after: int = 2
    journal: list = field(default_factory=list)

    def play(self, policy, purpose, seeds, max_steps, steps):
        episodes = []
        for episode in super().play(policy, purpose, seeds, max_steps, steps):
            if tripped := self.trips(policy, purpose):
                rows = episode.transitions[: self.trip_after]
                ends = np.arange(len(rows)) == len(rows) - 1
                episode = replace(episode, transitions=replace(rows, terminations=ends), **self.ending)
            self.journal.append((policy.hash, purpose, len(episode), tripped))
            episodes.append(episode)
        return episodes

    def count_trips(self):
        return sum(tripped for name, _, _, tripped in self.journal if name not in PID)


def candidates_trip(policy, purpose):
    return policy.hash not in PID


def on_plant(plant, skill=-50.0, **changes):
    return finish(start(FakeLearner(skill, PID), plant, **{"budget": 500} | changes))


def test_a_better_candidate_is_certified_with_both_claims():
    run = on_plant(Plant())
    summary, passed = run.summary(), [row for row in run.history.gates if row.verdict == "pass"][-1]
    assert (summary.answer, summary.bound, summary.guaranteed) == ("certified", "betting", True)
    assert passed.failure_return == pytest.approx(-200, abs=3)
    assert -110 <= passed.bar <= passed.lower < -50
    assert f"at least {passed.lower:.5g}" in summary.statement
    assert f"failed in 0 of {passed.episodes} episodes" in summary.statement


@pytest.mark.parametrize("changes", [{}, {"gate": {"wave": 5, "trials": False}}, {"collect": {"episodes": 5}}])
def test_tripping_to_end_the_costs_is_never_deployed_and_stops_after_three_trips(changes):
    plant = Plant(trips=candidates_trip)
    run = on_plant(plant, budget=2000, **changes)
    summary = run.summary()
    assert plant.count_trips() == summary.failures == summary.candidate_failures == 3
    assert (run.deployed.hash, summary.answer) == ("pid", "keep_controller")
    assert "gate.max_failures" in summary.statement
    tripped = next(row for row in run.history.episodes if row.failed)
    assert (tripped.episode_return, tripped.counted_return) == pytest.approx((-10, -170), abs=3)


def test_the_critics_are_told_the_charge_and_which_endings_failed():
    learner = FakeLearner(-50.0, PID)
    finish(start(learner, Plant(trips=candidates_trip)))
    assert learner.arguments("learn")[0].failure_reward == pytest.approx(-20, abs=0.3)
    assert learner.failures == 3


def test_one_failure_ends_a_gate_when_the_prior_has_none():
    run = on_plant(Plant(trips=lambda policy, purpose: purpose == "gate"))
    assert {(row.episodes, row.verdict, row.reason) for row in run.history.gates} == {(1, "harmful", "failures")}


@pytest.mark.parametrize("unlucky", [{0}, {0, 1}, {0, 4}, {0, 2, 4}])
def test_a_few_trips_of_the_prior_do_not_lift_the_limit(unlucky):
    plant = Plant(trips=lambda policy, purpose: policy.hash not in PID or len(plant.journal) in unlucky)
    on_plant(plant)
    assert plant.count_trips() == 3


@pytest.mark.parametrize(("gate", "failures"), [({}, range(20, 1000)), ({"max_failures": 7}, [7])])
def test_a_prior_that_always_falls_lets_candidates_fall_too_unless_a_limit_is_set(gate, failures):
    run = finish(start(FakeLearner(500.0, {"hop": 100.0}), Plant(trips=lambda *_: True), gate=gate))
    assert run.summary().candidate_failures in failures
    assert gate or run.summary().answer == "certified"


def test_a_trained_prior_that_trips_neither_leads_nor_excuses_the_candidates():
    plant = Plant(trips=candidates_trip, trip_after=LENGTH)
    priors = {"pid": {"policy": "ours:pid"}, "cloned": {}}
    run = finish(start(FakeLearner(-50.0, PID | {"cloned": -85.0}), plant, priors=priors))
    assert (run.deployed.hash, run.summary().candidate_failures) == ("pid", 3)
    assert plant.count_trips() == 4 + 3  # the clone's first episodes, and the limit


def test_a_policy_that_trips_after_it_has_passed_gives_way_to_the_prior():
    run = on_plant(
        Plant(trips=lambda policy, purpose: purpose == "collect" and policy.hash not in PID), gate={"count": 1}
    )
    assert [row.verdict for row in run.history.gates] == ["pass"]
    assert (run.deployed.hash, run.summary().answer, run.summary().failures) == ("pid", "keep_controller", 1)


def test_nothing_is_played_between_a_failure_and_the_end_of_its_iteration():
    run = on_plant(Plant(trips=candidates_trip))
    assert {row.steps for row in run.history.episodes if row.failed} <= {row.steps for row in run.history.progress}


def test_a_claim_that_is_true_of_any_policy_certifies_none():
    run = finish(start(FakeLearner(0.0, {"idle": 0.0}), FakeTarget(spread=0)))
    assert (run.deployed.hash, run.summary().answer) == ("idle", "keep_controller")


def test_a_voided_range_is_named_as_the_cause():
    summary = on_plant(Plant(), budget=2000, gate={"return_range": (-200, -60)}).summary()
    assert (summary.answer, "outside the declared range" in summary.statement) == ("keep_controller", True)


def test_a_marked_success_is_neither_charged_nor_a_failure():
    run = on_plant(Plant(trips=candidates_trip, ending={}))
    assert (run.summary().answer, run.summary().failures, run.notices) == ("certified", 0, [])
    assert run.history.gates[0].mean == pytest.approx(-10, abs=1)


def test_the_first_unmarked_ending_says_how_to_mark_it():
    run = on_plant(Plant(trips=candidates_trip, ending={"failed": True, "is_unmarked": True}))
    assert sum('info["is_success"]' in notice for notice in run.notices) == 1


def test_the_budget_is_every_step_on_a_users_system_and_the_results_say_where_they_come_from():
    plant = Plant()
    summary = on_plant(plant).summary()
    assert sum(length for _, _, length, _ in plant.journal) == 500
    assert (summary.returns_from, summary.floor_violated) == ("budget", None)
    assert (summary.prior_return, summary.final_return) == pytest.approx((-100, -50), abs=1.5)


@pytest.mark.parametrize("changes", [{"env": "Pendulum-v1"}, {"env": "twbr/Drone-v0"}, {"audit": {"episodes": 2}}])
def test_audits_run_on_a_shipped_simulator_or_when_asked_for(changes):
    summary = on_plant(Plant(), **changes).summary()
    assert (summary.returns_from, summary.steps_audit > 0) == ("audits", True)


def test_a_run_that_goes_well_gives_its_episodes_to_the_newest_candidate():
    run = on_plant(Plant(), skill=lambda updates: -100 + updates / 8, gate={"count": 1})
    rows = run.history.episodes
    before_the_gate = rows[: next(place for place, row in enumerate(rows) if row.purpose == "gate")]
    assert [row.purpose for row in before_the_gate[:5]] == ["prior"] * 4 + ["trial"]
    assert len(before_the_gate) >= 30
    for earlier, row in pairwise(before_the_gate[4:]):
        assert (row.purpose, row.policy_hash) == ("trial", f"after {earlier.steps}")


@pytest.mark.parametrize(
    ("best", "trips", "is_early"), [(0, 0, False), (0, 1, False), (0, 2, True), (-40, 0, True)], ids=str
)
def test_a_gate_interrupts_learning_only_when_it_has_levelled_off_or_one_failure_is_left(best, trips, is_early):
    plant = Plant(spread=0.01, trips=lambda policy, purpose: purpose == "trial" and plant.count_trips() < trips)
    run = on_plant(plant, skill=lambda updates: min(-50 + updates / 25, best), budget=1000)
    purposes = [purpose for _, purpose, _, _ in plant.journal]
    assert ("trial" in purposes[purposes.index("gate") :]) == is_early
    assert run.summary().answer == "certified"


def test_the_strict_rule_holds_no_trials():
    summary = on_plant(Plant(), gate={"trials": False}).summary()
    assert (summary.steps_trial, summary.answer) == (0, "certified")


def test_with_no_allowance_the_prior_first_earns_a_total_loss():
    rows = on_plant(Plant(spread=0), gate={"allowance": 0, "epsilon": 8}).history.episodes
    # A total loss is 92 below the floor, and an episode of the prior 8 above it.
    assert next(place for place, row in enumerate(rows) if row.purpose == "trial") == 12


@dataclass
class Scripted(FakeTarget):
    """The priors' first episodes return `first`, and all others the script's returns, in a circle."""

    first: float = 0.0
    script: tuple = ()
    played: int = 0

    def episode(self, policy, seed, max_steps):
        self.played += 1
        value, failed = (self.first, False) if self.played <= 4 else self.script[self.played % len(self.script)]
        return replace(super().episode(replace(policy, mean=value), seed, max_steps), failed=failed)


@given(
    first=st.sampled_from([100.0, -100.0]),
    script=st.lists(st.tuples(st.floats(-400, 400) | st.just(-1e6), st.booleans()), min_size=1, max_size=12),
    allowance=st.sampled_from([0, 50, 95, 300]),
    gate=st.fixed_dictionaries({"wave": st.integers(1, 4), "trials": st.booleans(), "max_failures": st.just(1000)}),
    side_by_side=st.integers(1, 4),
    screen=st.sampled_from(["none", "rollouts"]),
)
def test_no_sequence_of_returns_overdraws_the_account(first, script, allowance, gate, side_by_side, screen):
    """The balance is worked out again here, against a floor and a failure return that are given."""
    floor, lowest = first - 10, first - 100
    gate |= {"allowance": allowance, "baseline": first, "epsilon": 10, "failure_return": lowest}
    settings = {"collect": {"episodes": side_by_side}, "screen": {"kind": screen}, "watch": {"enabled": False}}
    run = start(FakeLearner(0.0, {"pid": 0.0}), Scripted(spread=0, first=first, script=script), gate=gate, **settings)
    balance = allowance
    for row in finish(run).history.episodes:
        if not row.cut_short:
            balance += max(row.episode_return, lowest) - floor
        if row.purpose in ("trial", "gate"):
            assert min(balance, row.balance) >= -1e-3


def test_a_deployed_policy_is_not_replaced_by_a_worse_one_that_clears_the_bar():
    learner = FakeLearner(lambda _: -60.0 if run.history.gates else -20.0, PID)
    run = start(learner, Plant(), gate={"count": 2})
    first, last = finish(run).history.gates
    assert (last.mean > last.bar, last.verdict, last.reason) == (True, "inconclusive", "worse")
    assert run.deployed.hash == first.policy_hash


def test_a_candidate_between_the_floor_and_the_prior_does_not_replace_the_prior():
    run = on_plant(Plant(spread=0.1), skill=-102.0, budget=5000)
    assert (run.deployed.hash, run.summary().answer) == ("pid", "keep_controller")


def test_a_small_gain_is_better_so_far_and_the_stated_episodes_certify_it():
    plant, learner = Plant(), FakeLearner(-92.0, PID)
    run = finish(start(learner, plant, budget=150))
    before, updates = run.summary(), learner.updates
    assert (before.answer, run.deployed.hash) == ("better_so_far", "pid")
    assert run.extend() == before.episodes_needed
    finish(run)
    further = plant.journal[15:]
    assert 0.6 * before.episodes_needed <= len(further) <= before.episodes_needed
    assert {(name, purpose) for name, purpose, _, _ in further} == {(run.deployed.hash, "gate")}
    assert (run.summary().answer, run.summary().delta_spent, learner.updates) == ("certified", 0.05, updates)
    with pytest.raises(InputError, match="better so far"):
        run.extend()


@pytest.mark.parametrize("bound", ["student", "bootstrap"])
def test_nothing_that_an_approximate_bound_passes_is_certified(bound):
    run = on_plant(Plant(), budget=2000, gate={"bound": bound, "episodes": 10})
    summary = run.summary()
    assert run.deployed.hash != "pid"
    assert (summary.answer, summary.certified_from, summary.guaranteed) == ("better_so_far", None, False)
    assert not any(row.certified for row in run.history.progress)
    run.extend()
    assert (finish(run).summary().answer, run.summary().bound) == ("certified", "betting")


def test_a_gate_that_can_never_pass_is_refused_before_the_first_step():
    plant = Plant()
    with pytest.raises(InputError, match=r"can never pass.*gate\.max_failure_rate"):
        on_plant(plant, gate={"max_failure_rate": 0.01})
    assert plant.journal == []


def test_a_gate_that_turns_out_hopeless_ends_the_trials():
    plant = Plant()
    run = on_plant(plant, gate={"bound": "hoeffding", "return_range": (-5000, 0)})
    assert {name for name, *_ in plant.journal} == {"pid"}
    assert "no candidate can pass" in run.summary().statement


def test_the_watch_is_on_and_its_alarm_makes_the_learner_forget_the_old_target():
    target, learner = FakeTarget(), FakeLearner(200.0, {"pid": 100.0})
    run = start(learner, target, budget=600 * LENGTH, gate={"count": 1})
    while not run.done:
        target.offset = -50.0 * (run.steps > 300 * LENGTH)
        run.step()
    summary = run.summary()
    assert (summary.drift_alarms, learner.arguments("forget")) == (1, [summary.last_alarm])
    assert 300 * LENGTH < summary.last_alarm < 400 * LENGTH
    assert (summary.answer, run.history.gates[-1].floor) == ("certified", pytest.approx(45, abs=2))
