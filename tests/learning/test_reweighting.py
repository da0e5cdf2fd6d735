import pickle
from dataclasses import replace

import pytest
import torch

from tests.learning.toy import toy_hyperparameters, toy_learner, toy_rows
from twbr_rllib.control.schedule import adapted
from twbr_rllib.errors import InputError
from twbr_rllib.mismatch.protocol import EstimateError

IMPROVED = {"replay__adaptive": True, "replay__imagined_mass": 4}


class Faulty:
    def __init__(self, fault):
        self.fault = fault

    def fit(self, evidence):
        if self.fault == "singular":
            torch.linalg.cholesky(-torch.eye(2))
        if self.fault == "gives up" and evidence.step < 1000:
            raise EstimateError("the sensor was off")

    def score(self, evidence):
        scores = torch.zeros(len(evidence.offline))
        return {"nan": scores / 0, "column": scores[:, None], "numpy": scores.numpy()}.get(self.fault, scores)


class Negative:
    def __call__(self, evidence, mismatch, threshold):
        return -mismatch.bound - 1


def faulty(fault, **overrides):
    return toy_learner(mismatch__estimator={"type": f"{__name__}:Faulty", "fault": fault}, **overrides)


def overlap_after(learner, rows, **changes):
    learner.observe(rows, failed=False)
    return learner.reweigh(toy_hyperparameters(**changes))


def with_bonus(rows):
    return replace(rows, rewards=rows.rewards + 3)


def test_with_too_few_rows_the_learner_is_online_only_until_it_has_enough():
    filtered, online_only = toy_learner(), toy_learner(method="online_only")
    for learner in (online_only, filtered):
        overlap = overlap_after(learner, toy_rows(60, 1))
        learner.learn(5, toy_hyperparameters())
    assert "100 online rows" in overlap.fallback
    assert filtered.candidate().hash == online_only.candidate().hash
    later = overlap_after(filtered, toy_rows(200, 2))
    assert later.fallback is None
    assert later.admit_rate > 0.9


@pytest.mark.parametrize(("fault", "cause"), [("nan", "NaN"), ("singular", "cholesky"), ("gives up", "sensor")])
def test_a_failed_estimate_admits_nothing_and_gives_its_cause(fault, cause):
    overlap = overlap_after(faulty(fault), toy_rows(500, 1))
    assert overlap.admit_rate == 0
    assert cause in overlap.fallback


def test_the_estimator_is_tried_again_at_the_next_refresh():
    learner = faulty("gives up")
    assert [overlap_after(learner, toy_rows(500, seed)).admit_rate for seed in (1, 2, 3)] == [0, 0, 1]


@pytest.mark.parametrize(("fault", "given"), [("column", r"the shape \[2000, 1\]"), ("numpy", "a ndarray")])
def test_a_plug_in_that_answers_wrongly_is_told_what_to_give(fault, given):
    with pytest.raises(InputError, match=rf"{given}.*shape \[2000\]"):
        overlap_after(faulty(fault), toy_rows(500, 1))


def test_a_negative_weight_is_refused():
    with pytest.raises(InputError, match="negative"):
        overlap_after(faulty(None, replay__weight=f"{__name__}:Negative"), toy_rows(500, 1))


@pytest.mark.parametrize(
    ("choice", "message"),
    [({"type": f"{__name__}:Faulty", "falt": 1}, "Cannot build"), (f"{__name__}:Negative", "no method `fit`")],
)
def test_a_plug_in_that_cannot_be_built_is_refused_at_once(choice, message):
    with pytest.raises(InputError, match=message):
        toy_learner(mismatch__estimator=choice)


@pytest.mark.parametrize(("reward", "admitted", "value"), [("filter", 0, 6), ("relabel", 1, 6), ("trust", 1, 3)])
def test_the_critics_learn_the_targets_reward_unless_the_old_one_is_trusted(reward, admitted, value):
    """At a discount of a half, a bonus of 3 is worth 6, or 3 if half of the rows lack it. The rest is worth -1.1."""
    learner = toy_learner(replay__reward=reward)
    overlap = overlap_after(learner, with_bonus(toy_rows(1000, 1)))
    losses = learner.learn(700, toy_hyperparameters())
    assert overlap.admit_rate == pytest.approx(admitted, abs=0.1)
    assert losses.mean_q == pytest.approx(value - 1.1, abs=0.4)
    # TD drift uses the online reward model. With the recorded rewards, it would be 3² for critics that are right.
    assert losses.td_drift == pytest.approx(1.5**2 if reward == "trust" else 0, abs=0.4)


def test_a_restored_learner_keeps_its_relabelled_rows_and_its_held_out_ones():
    def go_on(learner):
        return [
            (overlap_after(learner, with_bonus(toy_rows(600, seed))), learner.learn(5, toy_hyperparameters()))
            for seed in (2, 3)
        ]

    original, restored = (toy_learner(replay__reward="relabel", **IMPROVED) for _ in range(2))
    overlap_after(original, with_bonus(toy_rows(1000, 1)))
    restored.set_state(pickle.loads(pickle.dumps(original.get_state())))
    assert go_on(restored) == go_on(original)


def test_after_forgetting_only_new_rows_score_the_pool_and_train_the_critics():
    learner = toy_learner()
    assert overlap_after(learner, with_bonus(toy_rows(3000, 1, lambda states: -1))).admit_rate < 0.1
    learner.forget_target()
    too_few = overlap_after(learner, toy_rows(60, 2))
    assert (too_few.admit_rate, "100 online rows" in too_few.fallback) == (0, True)
    assert overlap_after(learner, toy_rows(500, 3)).admit_rate > 0.9
    assert learner.learn(700, toy_hyperparameters()).mean_q == pytest.approx(
        -1.1, abs=0.4
    )  # the bonus would add up to 6


@pytest.mark.parametrize("episodes_since", [0, 1])
def test_a_learner_that_forgot_is_restored_exactly(episodes_since):
    def go_on(learner, seed):
        overlap = overlap_after(learner, toy_rows(600, seed))
        return overlap, learner.learn(5, toy_hyperparameters()), learner.candidate().hash

    original, restored = (toy_learner(replay__reward="relabel", **IMPROVED) for _ in range(2))
    overlap_after(original, with_bonus(toy_rows(1000, 1)))
    original.learn(5, toy_hyperparameters())
    original.forget_target()
    for _ in range(episodes_since):
        go_on(original, 2)
    restored.set_state(pickle.loads(pickle.dumps(original.get_state())))
    assert [go_on(restored, seed) for seed in (3, 4)] == [go_on(original, seed) for seed in (3, 4)]


def test_an_estimator_is_told_of_the_forgotten_steps_too():
    learner, restored = faulty("gives up"), faulty("gives up")
    overlap_after(learner, toy_rows(900, 1))
    learner.forget_target()
    restored.set_state(learner.get_state())
    assert overlap_after(restored, toy_rows(200, 2)).admit_rate == 1


def test_the_tolerance_is_measured_once_on_each_new_row():
    learner = toy_learner(replay__adaptive=True)
    assert overlap_after(learner, toy_rows(500, 1)).tolerance > 0
    assert learner.reweigh(toy_hyperparameters()).tolerance is None


@pytest.mark.parametrize(
    ("scale", "tolerated", "expected"), [(1, 0.25, 0.5), (2, 2, 2), (3.5, 100, 3.5), (0.5, 0, 0.25)]
)
def test_the_threshold_moves_halfway_to_the_tolerance_within_its_limits(scale, tolerated, expected):
    assert adapted(scale, tolerated) == pytest.approx(expected)
