"""Episodes that end early cost only the steps that they play."""

from dataclasses import replace

import pytest

from tests.loop.fakes import FakeLearner, FakeTarget, finish, run_settings, start
from twbr_rllib.loop.run import Run

LIMIT = 100  # ten times the fake target's episodes


def early_ending(learner, target, **changes):
    return finish(Run(run_settings(**{"budget": 3000} | changes), LIMIT, learner, target))


def test_a_close_candidate_gets_more_episodes_than_would_fit_at_full_length():
    run = early_ending(FakeLearner(skill=110.0), FakeTarget(spread=20), gate={"baseline": 100})
    passed = [row for row in run.history.gates if row.verdict == "pass"]
    assert max(row.episodes for row in passed) > 5


def test_a_stated_cap_on_a_gates_episodes_still_holds():
    run = early_ending(FakeLearner(skill=95.0), FakeTarget(spread=20), gate={"baseline": 100, "max_episodes": 4})
    assert max(row.episodes for row in run.history.gates) == 4


def test_close_priors_play_on_although_a_whole_look_would_not_fit_at_full_length():
    run = early_ending(FakeLearner(60.0, {"offline": 100.0, "cloned": 100.0}), FakeTarget(spread=60))
    assert 400 < run.summary().steps_prior <= 750


def test_a_gate_whose_candidate_lasts_longer_than_expected_ends_within_its_room():
    class CandidatesLast(FakeTarget):
        def episode(self, policy, seed, max_steps):
            episode = super().episode(policy, seed, max_steps)
            if not policy.hash.startswith("after"):
                return episode
            rows = episode.transitions[[0] * max_steps]
            return replace(episode, transitions=replace(rows, rewards=rows.rewards / 10))

    gate = {"baseline": 100, "share": 0.3, "count": 1}
    run = early_ending(FakeLearner(skill=120.0), CandidatesLast(spread=40), gate=gate)
    [gate] = run.history.gates
    assert (gate.verdict, run.summary().steps_gate) == ("inconclusive", LIMIT * gate.episodes)
    assert run.summary().steps_gate <= 0.3 * 3000
    assert run.steps == 3000


@pytest.mark.parametrize(("skill", "fewest"), [(400.0, 3), (200.0, 5), (130.0, 9)])
def test_the_last_gate_keeps_back_little_more_than_its_candidate_needs(skill, fewest):
    [last] = finish(start(FakeLearner(skill), gate={"count": 1})).history.gates
    assert (last.verdict, fewest <= last.episodes <= fewest + 1) == ("pass", True)
    assert 600 - last.steps <= 10 * (last.episodes // 4 + 2)
