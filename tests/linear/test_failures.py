"""Each action costs 1: one stays, and two end the episode. At a discount of a half, staying is worth -2.

Ending is worth -1 if it is free, and -1 + ½ · (-4) = -3 if each later step is worth -2.
"""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from twbr_rllib.linear.features import TableFeatures
from twbr_rllib.linear.learner import LinearLearner
from twbr_rllib.records.messages import Hyperparameters
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.resolve import resolve_run

STAY, LEFT, RIGHT = range(3)  # each action leads to the state of its own number
FEATURES = TableFeatures.one_hot(3, 3)
HYPERPARAMETERS = Hyperparameters({"cloned": 1.0}, kl_weight=0.01, threshold=1e9, offline_mass=1.0, failure_reward=-2)


def steps(*actions):
    """Each is an episode of its own."""
    taken = np.float32(actions)[:, None]
    ends = taken[:, 0] != STAY
    return Transitions(0 * taken, taken, np.full(len(taken), -1, np.float32), taken, ends, ~ends)


def built(offline, **values):
    usual = {"env": "twbr/Counterexample-v0", "method": "twbr_linear", "learner.discount": 0.5}
    exact = {"linear.critic_ridge": 1e-6, "linear.step_size": 1, "linear.exploration": 0}
    return LinearLearner(resolve_run(usual | exact | values), FEATURES, offline, {})


def trained(learner, *episodes, hyperparameters=HYPERPARAMETERS):
    for action, failed in episodes:
        learner.observe(steps(action), failed=failed)
    learner.reweigh(hyperparameters)
    return learner.learn(100, hyperparameters)


def values(learner):
    return FEATURES.pairs[0] @ learner.critic


@pytest.mark.parametrize(
    ("failure_reward", "failed", "expected"),
    [(-2, True, [-2, -3, -3]), (0, True, [-1.5, -1, -1]), (-2, False, [-1.5, -1, -1])],
)
def test_the_candidate_ends_its_costs_unless_that_is_a_failure_and_is_charged(failure_reward, failed, expected):
    learner, hyperparameters = built(steps(STAY, LEFT, RIGHT)), replace(HYPERPARAMETERS, failure_reward=failure_reward)
    losses = trained(learner, (STAY, False), (LEFT, failed), hyperparameters=hyperparameters)
    assert values(learner) == pytest.approx(expected, abs=1e-4)
    assert learner.candidate().probabilities(FEATURES.pairs)[0, STAY] == pytest.approx(
        float(expected[1] < -2), abs=1e-3
    )
    assert (losses.critic_loss, losses.td_drift) == pytest.approx((0, 0), abs=1e-6)


@pytest.mark.parametrize("refresh", [{}, {"linear.refresh": "minibatch"}])
def test_an_offline_ending_is_judged_as_the_nearest_online_one_was(refresh):
    learner = built(steps(*[STAY, LEFT, RIGHT] * 9), **refresh)
    trained(learner, (LEFT, True), (RIGHT, False))
    assert values(learner) == pytest.approx([-1.5, -3, -1], abs=1e-4)


def test_a_minibatch_that_lacks_some_rows_keeps_each_label_with_its_row():
    learner = built(steps(*[STAY] + [LEFT, RIGHT] * 5000), **{"linear.refresh": "minibatch", "linear.batch_rows": 20})
    trained(learner, (LEFT, True), (RIGHT, False))
    assert values(learner)[1:] == pytest.approx([-3, -1], abs=1e-4)


def test_the_same_step_may_fail_once_and_succeed_another_time():
    learner = built(steps(STAY), **{"mismatch.window": 4, "mismatch.min_rows": 1})
    trained(learner, (LEFT, False), (LEFT, False))
    trained(learner, (LEFT, True), (LEFT, True), (LEFT, True))
    assert values(learner)[LEFT] == pytest.approx((-1 + 3 * -3) / 4, abs=1e-4)


@pytest.mark.parametrize(("stays", "expected"), [(3, [-2, -3, -3]), (1, [-1.5, -1, -1])])
def test_before_any_online_ending_offline_ones_are_failures_if_they_are_a_minority(stays, expected):
    learner = built(steps(*[STAY] * stays, LEFT, RIGHT))
    assert values(learner) == pytest.approx(expected, abs=1e-4)  # at twice the mean cost
    trained(learner, (STAY, False))
    assert values(learner) == pytest.approx(expected, abs=1e-4)


def test_a_restored_learner_knows_which_endings_were_successes():
    original, restored = built(steps(STAY)), built(steps(STAY))
    trained(original, (LEFT, True))
    original.observe(steps(RIGHT), failed=False)
    restored.set_state(pickle.loads(pickle.dumps(original.get_state())))
    trained(restored, (STAY, False))
    assert values(restored) == pytest.approx([-1.5, -3, -1], abs=1e-4)
