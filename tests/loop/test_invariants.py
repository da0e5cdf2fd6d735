"""What must hold in every run, whatever its settings and its verdicts."""

import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.loop.fakes import LENGTH, FakeLearner, FakeTarget, start

HARMFUL, INCONCLUSIVE, GOOD = 0.0, 90.0, 300.0

GATES = st.fixed_dictionaries(
    {
        "episodes": st.integers(2, 5),
        "wave": st.integers(1, 4),
        "count": st.integers(1, 12),
        "share": st.floats(0.4, 1),
        "spending": st.sampled_from(["even", "harmonic"]),
        "ratchet": st.booleans(),
        "trials": st.booleans(),
        "bound": st.sampled_from([None, None, "student"]),
        "rollback": st.sampled_from(["passed", "prior"]),
        "return_range": st.sampled_from([None, None, (-100, 400)]),
    }
)
SETTINGS = st.fixed_dictionaries(
    {
        "budget": st.integers(140, 900),
        "seed": st.integers(0, 100),
        "gate": GATES,
        "screen": st.fixed_dictionaries({"kind": st.sampled_from(["none", "critics", "rollouts"])}),
        "watch": st.fixed_dictionaries({"enabled": st.booleans(), "false_alarm_rate": st.just(0.5)}),
        "prior_choice": st.fixed_dictionaries({"episodes": st.integers(2, 4), "share": st.floats(0, 1)}),
        "collect": st.fixed_dictionaries({"episodes": st.integers(1, 4)}),
        "kl": st.just({"max_weight": 0.2}),
        "regimes": st.just({"update_ratio": (1, 1, 1, 1)}),
        "audit": st.just({"episodes": 0}),
    }
)


@given(
    settings=SETTINGS,
    skills=st.lists(st.sampled_from([HARMFUL, INCONCLUSIVE, GOOD]), min_size=1, max_size=8),
    shortest=st.sampled_from([1, LENGTH]),
    drift_at=st.integers(0, 900),
)
def test_invariants_hold_over_any_sequence_of_verdicts(settings, skills, shortest, drift_at):
    target = FakeTarget(spread=5, shortest=shortest)
    learner = FakeLearner(prior_means={"offline": 100.0, "cloned": 97.0}, overlap=lambda rows: rows % 100 / 100)
    learner.skill = lambda _: skills[len(run.history.gates) % len(skills)]
    run = start(learner, target, learner={"critic_warmup": 0, "update_ratio": 1}, **settings)
    while not run.done:
        before, target.offset = run.steps, -60.0 * (run.steps > drift_at)
        run.step()
        assert run.steps > before
    history, summary, gate = run.history, run.summary(), settings["gate"]

    assert run.steps == learner.rows == learner.updates == sum(row.length for row in history.episodes)
    assert run.steps == settings["budget"]
    assert summary.steps_gate <= gate["share"] * settings["budget"]
    assert len(history.gates) <= gate["count"]
    assert sum(row.delta for row in history.gates) <= summary.delta_spent + 1e-12
    assert summary.delta_spent <= 0.05 + 1e-12
    assert len({row.seed for row in history.episodes}) == len(history.episodes)
    assert all(0 < told.kl_weight <= 0.2 and told.threshold > 0 for told in learner.arguments("learn"))
    assert all(row.lower >= row.bar for row in history.gates if row.verdict == "pass")
    assert all(row.balance >= -1e-9 for row in history.episodes if row.purpose in ("trial", "gate"))
    assert summary.answer is not None

    passed = {row.policy_hash: row.steps for row in history.gates if row.verdict == "pass"}
    for row in history.episodes:
        if row.purpose == "collect" and row.policy_hash not in learner.prior_means:
            assert passed[row.policy_hash] < row.steps
    for purpose, _, max_steps in target.waves:
        screening = purpose == "gate" and settings["screen"]["kind"] == "rollouts"
        assert max_steps == LENGTH or purpose == "collect" or screening
    for decision in history.gates:
        played = [row for row in history.episodes if row.purpose == "gate" and row.steps <= decision.steps]
        own = played[-decision.episodes :]
        assert {(row.policy_hash, row.cut_short) for row in own} == {(decision.policy_hash, False)}
        assert decision.mean == pytest.approx(sum(row.counted_return for row in own) / len(own))
    assert pickle.loads(pickle.dumps(run.get_state())).progress == history.progress
