import copy
import math
import pickle
from dataclasses import replace

import pytest

from tests.loop.fakes import LENGTH, FakeLearner, FakeTarget, finish, start
from twbr_rllib.errors import InputError

UNGATED = {"gate": {"enabled": False}, "regimes": {"enabled": False}}
STRICT = {"trials": False}  # only gates try candidates, so a bad one is not seen before its gate


def verdicts(run):
    return [row.verdict for row in run.history.gates]


def decisions(run):
    """Everything recorded but the audits and the clock."""
    history = run.history
    progress = [(row.steps, row.deployed_hash, row.kl_weight, row.threshold) for row in history.progress]
    return progress, history.gates, [row for row in history.episodes if row.purpose != "audit"]


def test_the_first_iteration_deploys_the_better_prior_and_starts_the_candidate_from_it():
    learner = FakeLearner(prior_means={"offline": 50.0, "cloned": 100.0})
    run = start(learner)
    run.step()
    [row] = run.history.progress
    assert (run.deployed.hash, row.prior, learner.calls) == ("cloned", "cloned", [("restart", "cloned")])
    assert row.deployed_return == pytest.approx(100, abs=2)


@pytest.mark.parametrize(
    ("priors", "gate", "certified"),
    [
        ({"a": 100.0}, {}, True),
        ({"a": 100.0, "b": 5.0}, {}, False),  # one rare, high return could make `b` the better
        ({"a": 100.0, "b": 5.0}, {"return_range": (0, 110)}, True),
        ({"a": 100.0, "b": 5.0}, {"bound": "student"}, False),
    ],
)
def test_a_prior_is_certified_only_if_it_is_alone_or_a_guaranteed_bound_sets_it_apart(priors, gate, certified):
    run = finish(start(FakeLearner(skill=20.0, prior_means=priors), budget=1000, gate=gate))
    assert (run.deployed.hash, run.history.progress[-1].certified) == ("a", certified)


def test_priors_too_close_to_call_are_uncertified_and_evaluated_as_the_run_goes_on():
    learner = FakeLearner(lambda updates: 80 + updates / 10, {"offline": 100.0, "cloned": 100.0})
    run = finish(start(learner, FakeTarget(spread=30), budget=2000))
    history = run.history
    assert not history.progress[0].certified
    assert any(row.purpose == "prior" and row.steps > history.progress[1].steps for row in history.episodes)
    assert run.summary().steps_prior <= 500
    assert run.summary().certified_from == next(row.steps for row in history.gates if row.verdict == "pass")


def test_a_prior_that_overtakes_is_deployed_and_raises_the_kl_weight():
    class UnluckyAtFirst(FakeTarget):
        def episode(self, policy, seed, max_steps):
            self.offset = -165.0 if policy.hash == "cloned" and not run.history.progress else 0.0
            return super().episode(policy, seed, max_steps)

    learner = FakeLearner(skill=0.0, prior_means={"offline": 100.0, "cloned": 250.0})
    settings = {"prior_choice": {"share": 0.3}, "gate": {"count": 1}, "kl": {"decay": 1}, "regimes": {"enabled": False}}
    settings["setback"] = {"half_life": 1}  # so that an earlier one does not wear off between the two rows
    run = start(learner, UnluckyAtFirst(spread=30), budget=1500, **settings)
    rows = finish(run).history.progress
    switch = next(number for number, row in enumerate(rows) if row.prior == "cloned")
    assert (rows[switch - 1].deployed_hash, rows[switch].deployed_hash) == ("offline", "cloned")
    assert rows[switch].kl_weight > 1.5 * rows[switch - 1].kl_weight


def test_the_last_gate_deploys_all_of_the_learning():
    run = finish(start(FakeLearner(skill=lambda updates: 150 + updates / 2), regimes={"enabled": False}))
    assert run.deployed.hash == finish(start(**UNGATED)).deployed.hash == "after 600"


def test_an_ungated_run_deploys_every_candidate_and_pays_for_its_priors():
    run = finish(start(FakeLearner(skill=0.0), audit={"episodes": 5}, **UNGATED))
    rows, summary = run.history.progress, run.summary()
    assert [row.deployed_hash for row in rows[1:]] == [f"after {row.steps}" for row in rows[1:]]
    assert (summary.steps_gate, summary.guaranteed, summary.floor_violated) == (0, None, True)
    assert summary.steps_prior > 0


def test_an_ungated_run_pays_nothing_to_lower_a_bar_that_it_never_uses():
    def prior_steps(**changes):
        learner = FakeLearner(prior_means={"offline": 100.0, "cloned": -100.0})
        return finish(start(learner, FakeTarget(spread=10), **changes)).summary().steps_prior

    ungated = {"gate": {"enabled": False, "bound": "student"}}
    assert prior_steps(**ungated) == 2 * 4 * LENGTH < prior_steps(gate={"bound": "student"})


def test_no_gate_is_held_during_the_critics_warm_up():
    run = finish(start(learner={"critic_warmup": 300}))
    assert int(run.history.gates[0].policy_hash.split()[1]) > 300


def test_each_lesson_is_reweighed_first():
    learner = FakeLearner()
    finish(start(learner))
    calls = [name for name, _ in learner.calls if name != "restart"]
    assert calls == ["reweigh", "learn"] * (len(calls) // 2)
    assert learner.arguments("reweigh") == learner.arguments("learn")


@pytest.mark.parametrize("rollback", ["passed", "prior"])
def test_a_harmful_candidate_is_rolled_back(rollback):
    learner = FakeLearner(skill=lambda _: 20.0 if run.history.gates else 200.0)
    run = start(learner, gate=STRICT | {"rollback": rollback, "count": 2})
    first, _ = finish(run).history.gates
    expected = first.policy_hash if rollback == "passed" else "offline"
    assert verdicts(run) == ["pass", "harmful"]
    assert (run.deployed.hash, learner.arguments("restart")) == (expected, ["offline", expected])


def test_an_inconclusive_gate_changes_nothing_and_a_harmful_one_raises_caution():
    def progress(skill, verdict):
        run = finish(start(FakeLearner(skill=skill), FakeTarget(spread=5), gate=STRICT | {"count": 2, "epsilon": 20}))
        assert (verdicts(run)[0], run.deployed.hash) == (verdict, "offline")
        rows = run.history.progress
        at = next(number for number, row in enumerate(rows) if row.steps == run.history.gates[0].steps)
        return rows[at].kl_weight / rows[at - 1].kl_weight, rows[at].threshold / rows[at - 1].threshold

    assert progress(81.0, "inconclusive") == pytest.approx((1, 1), rel=0.1)
    assert progress(0.0, "harmful") == pytest.approx((2, 0.8), rel=0.1)


@pytest.mark.parametrize(("ratchet", "last"), [(False, "inconclusive"), (True, "harmful")])
def test_the_ratchet_makes_a_step_back_harmful(ratchet, last):
    learner = FakeLearner(skill=lambda _: 100.0 if run.history.gates else 1000.0)
    run = start(learner, gate={"ratchet": ratchet, "count": 2})
    assert verdicts(finish(run)) == ["pass", last]


def test_a_regime_that_gates_more_often_holds_its_first_gate_sooner():
    def first_gate(frequency):
        run = start(budget=1200, gate={"count": 2}, regimes={"gate_frequency": (frequency,) * 4})
        return finish(run).history.gates[0].steps

    assert first_gate(3) < first_gate(1) - 200


def test_soft_priors_anchor_to_both_and_deploy_one():
    learner = FakeLearner(prior_means={"offline": 100.0, "cloned": 90.0})
    run = finish(start(learner, prior_choice={"blend": "product"}))
    told = learner.arguments("learn")[0]
    assert (told.blend, run.history.progress[0].deployed_hash) == ("product", "offline")
    assert 0.5 < told.anchor["offline"] == pytest.approx(1 - told.anchor["cloned"])


@pytest.mark.parametrize("kind", ["critics", "rollouts"])
def test_a_screen_skips_every_gate_but_the_last_for_a_bad_candidate(kind):
    screened = finish(start(FakeLearner(skill=50.0, gains=(-5.0, 1.0)), gate=STRICT, screen={"kind": kind}))
    unscreened = finish(start(FakeLearner(skill=50.0), gate=STRICT))
    assert verdicts(screened) == ["harmful"]
    assert screened.history.gates[0].delta == 0.05
    assert screened.summary().steps_gate < unscreened.summary().steps_gate


def test_a_screen_that_is_fooled_passes_nothing():
    run = finish(start(FakeLearner(skill=50.0, gains=(1e6, 1e6)), gate=STRICT, screen={"kind": "critics"}))
    assert (set(verdicts(run)), run.deployed.hash) == ({"harmful"}, "offline")


def test_screening_rollouts_let_a_good_candidate_through_to_a_full_gate():
    run = finish(start(screen={"kind": "rollouts", "episodes": 2, "length": 0.2}))
    lengths = [(row.length, row.cut_short) for row in run.history.episodes if row.purpose == "gate"]
    assert lengths[:3] == [(2, True), (2, True), (LENGTH, False)]
    assert verdicts(run)[0] == "pass"


def test_a_costly_candidate_is_never_deployed_and_a_costly_prior_is_named():
    run = finish(start(target=FakeTarget(cost=lambda policy: 100), gate={"max_cost": 80}))
    assert (set(verdicts(run)), run.history.progress[0].certified) == ({"harmful"}, False)
    assert "`offline` is deployed although its mean cost" in run.notices[0]


def test_a_cost_limit_without_costs_is_refused_at_once():
    with pytest.raises(InputError, match="reported no cost"):
        start(gate={"max_cost": 1}).step()


def test_a_return_outside_the_range_voids_the_guarantee_for_the_whole_run():
    learner = FakeLearner(skill=lambda _: 400.0 if run.history.gates else 200.0)
    run = start(learner, budget=4000, gate={"return_range": (0, 250)})
    while not run.history.gates:
        run.step()
    assert (run.history.gates[0].guaranteed, run.summary().bound, run.notices) == (True, "betting", [])
    finish(run)
    assert not any([run.summary().guaranteed, *(row.guaranteed for row in run.history.gates)])
    assert "VOID" in run.summary().notices
    assert "gate.return_range" in run.notices[0]


def test_a_bar_out_of_reach_is_reported_after_the_first_iteration_and_no_candidate_is_run():
    run = start(gate={"bound": "hoeffding", "return_range": (0, 250)})
    run.step()
    assert "no candidate can pass" in run.notices[0]
    assert (finish(run).summary().steps_gate, run.summary().steps_trial) == (0, 0)


@pytest.mark.parametrize(("trials", "certified_by"), [(True, 3000), (False, 1900)])
def test_a_drift_alarm_evaluates_the_priors_and_certifies_again(trials, certified_by):
    target = FakeTarget()
    run = start(target=target, budget=3000, gate={"count": 3, "share": 0.3, "trials": trials})
    while not run.done:
        target.offset = -500.0 * (run.steps > 1500)
        run.step()
    history, summary = run.history, run.summary()
    reopened = next(row.steps for row in history.episodes if row.purpose == "prior" and row.steps > 1500)
    before, after, *_ = history.gates
    assert before.steps < 1500 < reopened < after.steps < certified_by
    assert (after.verdict, after.floor) == ("pass", pytest.approx(-440, abs=3))
    assert (summary.drift_alarms, summary.answer) == (1, "certified")
    assert summary.certified_from >= reopened
    assert ["lapsed" in notice for notice in run.notices] == [True]


@pytest.mark.parametrize(("priors", "streak"), [({"pid": 100.0}, 5), ({"pid": 100.0, "old": 50.0}, 6)])
def test_a_short_run_notices_that_its_prior_now_always_fails(priors, streak):
    target = FakeTarget()
    run = start(FakeLearner(130.0, priors), target, budget=80 * LENGTH)
    while not run.done:
        target.offset = -150.0 * (run.steps > 10 * LENGTH)
        run.step()
    summary, episodes = run.summary(), run.history.episodes
    failures = [row for row in episodes if row.failed and row.policy_hash == "pid" and row.steps <= summary.last_alarm]
    assert (summary.drift_alarms, len(failures), summary.answer) == (1, streak, "certified")


def test_an_alarm_too_late_to_certify_again_falls_back_to_the_prior():
    target = FakeTarget()
    run = start(target=target, budget=3000, watch={"enabled": True}, gate={"count": 2}, prior_choice={"episodes": 30})
    while not run.done:
        target.offset = -500.0 * (run.steps > 2500)
        run.step()
    assert (verdicts(run), run.deployed.hash, run.summary().certified_from) == (["pass"], "offline", None)
    assert "without a certificate" in run.notices[-1]


def test_every_iteration_spends_steps_even_if_the_last_gate_is_skipped():
    run = finish(start(budget=110, gate={"bound": "hoeffding", "return_range": (0, 250)}))
    steps = [row.steps for row in run.history.progress]
    assert steps == [80, 90, 100, 110]


def test_returns_may_be_discounted():
    run = finish(start(target=FakeTarget(spread=0), gate={"discount": 0.5}))
    assert run.history.gates[0].mean == pytest.approx(20 * (1 - 0.5**LENGTH) / 0.5)


def test_audits_change_nothing_else():
    def audited(episodes):
        learner = FakeLearner(skill=lambda updates: updates % 300)
        return decisions(finish(start(learner, FakeTarget(spread=20), audit={"episodes": episodes}))), learner.rows

    assert audited(0) == audited(1) == audited(7)


def test_a_restored_run_goes_on_as_if_it_had_not_stopped():
    settings = {"watch": {"enabled": True}, "screen": {"kind": "rollouts"}}
    learner = FakeLearner()
    original = start(learner, FakeTarget(spread=20), **settings)
    for _ in range(9):
        original.step()
    state, twin = original.get_state(), copy.deepcopy(learner)
    finish(original)
    restored = start(twin, FakeTarget(spread=20), **settings)
    restored.set_state(pickle.loads(pickle.dumps(state)))
    finish(restored)
    assert (decisions(restored), restored.summary()) == (decisions(original), original.summary())


@pytest.mark.parametrize(
    "tamper",
    [
        lambda episodes: episodes[:-1],
        lambda episodes: episodes[::-1],
        lambda episodes: [replace(episode, policy_hash="another") for episode in episodes],
    ],
)
def test_lost_swapped_or_foreign_episodes_stop_the_run(tamper):
    class Faulty(FakeTarget):
        def play(self, *request):
            return tamper(super().play(*request))

    with pytest.raises(RuntimeError, match="Asked for"):
        start(target=Faulty()).step()


def test_a_reward_that_is_not_a_number_stops_the_run():
    with pytest.raises(InputError, match="not a finite number"):
        finish(start(FakeLearner(skill=math.nan)))


def test_learning_is_anchored_to_the_last_policy_that_played_well():
    learner = FakeLearner(skill=lambda updates: 100 + updates if updates < 250 else 95)
    finish(start(learner, kl={"anchor": "moving"}, gate={"count": 1}))
    anchors = [each.played_well.mean for each in learner.arguments("learn") if each.played_well][:25]
    assert anchors[0] < 250 < max(anchors) < 350
    assert anchors[anchors.index(max(anchors)) + 3] == max(anchors)  # although poorer policies have played since
