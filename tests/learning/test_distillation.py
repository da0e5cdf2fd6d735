from dataclasses import replace

import numpy as np
import pytest

from tests.learning.toy import toy_learner, toy_rows
from tests.policies.foreign import actions, normal
from twbr_rllib.policies.imported import NetworkPolicy
from twbr_rllib.policies.modes import action_gap, without_noise

STATES = toy_rows(200, seed=9).observations


def foreign(width, activation="ReLU", noise=None):
    return NetworkPolicy(
        weights=(normal(2, width, seed=1), normal(width, 4, seed=2) / width),
        biases=(normal(width, seed=3), np.float32([0, 0, -1.5, -2.5])),
        activation=activation,
        squashed=True,
        mean_clip=None,
        log_std_range=(-20.0, 2.0),
        observation_mean=np.float32([0.3, 0]),
        observation_std=np.float32([0.5, 2]),
        observation_clip=None,
        action_low=np.float32([-2, -2]),
        action_high=np.float32([2, 2]),
        noise=noise,
    )


def started_from(prior, online=None):
    learner = toy_learner({"prior": prior}, method="online_only", pretrain__cloning_updates=800)
    if online is not None:
        learner.observe(online, failed=False)
    learner.restart_from(prior)
    return learner


def spread(policy):
    return np.std(actions(policy, STATES, normal(200, 2)) - actions(without_noise(policy), STATES), axis=0)


def test_an_actor_of_the_same_shape_starts_exactly_and_with_nearly_the_same_noise():
    candidate = started_from(prior := foreign(32)).candidate()
    assert action_gap(candidate, prior, STATES) < 1e-6
    assert spread(candidate) == pytest.approx(spread(prior), rel=0.1)


@pytest.mark.parametrize("noise", [0.15, 0.4])
def test_a_distilled_actor_is_close_and_as_noisy_as_the_prior(noise):
    candidate = started_from(prior := foreign(8, "Tanh", noise)).candidate()
    assert action_gap(candidate, prior, STATES) < 0.03
    assert spread(candidate) == pytest.approx(spread(prior), rel=0.15)


def test_distillation_covers_the_priors_own_states_and_a_checkpoint_keeps_it():
    prior, rows = foreign(8, "Tanh"), toy_rows(500, seed=1)
    far = replace(rows, observations=rows.observations + 5)
    learner, restored = started_from(prior, far), toy_learner({"prior": prior}, method="online_only")
    gaps = [action_gap(each.candidate(), prior, far.observations) for each in (learner, started_from(prior))]
    assert gaps[0] < gaps[1] / 3
    learner.observe(rows, failed=False)
    restored.set_state(learner.get_state())
    restored.restart_from(prior)
    assert restored.candidate().hash == learner.candidate().hash


def test_the_gap_is_a_share_of_half_the_range():
    ours = started_from(prior := foreign(32)).candidate()
    pinned = replace(prior, biases=(prior.biases[0], np.float32([99, 99, 0, 0])))
    expected = np.sqrt(np.mean((2 - actions(without_noise(prior), STATES)) ** 2)) / 2
    assert action_gap(ours, pinned, STATES) == pytest.approx(expected, abs=1e-5)
