from dataclasses import replace

import numpy as np
import pytest

from tests.learning.toy import SYSTEM, toy_learner, toy_networks, toy_rows
from tests.policies.foreign import actions, normal
from twbr_rllib.learning.actors import snapshot
from twbr_rllib.policies.imported import NetworkPolicy
from twbr_rllib.policies.modes import action_gap, with_noise_scaled, without_noise
from twbr_rllib.policies.scripted import ScriptedPolicy
from twbr_rllib.records.transitions import Transitions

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


@pytest.mark.parametrize("noisy", [foreign(32), foreign(8, "Tanh"), snapshot(toy_networks(hidden=(8,)))])
def test_a_prior_that_plays_without_its_noise_gives_the_candidate_that_noise_all_the_same(noisy):
    assert started_from(without_noise(noisy)).candidate().hash == started_from(noisy).candidate().hash


def test_a_prior_with_no_noise_of_its_own_gives_the_candidate_a_tenth_of_half_the_range():
    prior = foreign(8, "Tanh", 0.0)
    prior = replace(
        prior, weights=(prior.weights[0], prior.weights[1][:, :2]), biases=(prior.biases[0], prior.biases[1][:2])
    )
    assert spread(started_from(prior).candidate()) == pytest.approx([0.2, 0.2], rel=0.2)


def test_a_candidate_that_played_with_another_noise_is_taken_back_exactly():
    learner, earlier = started_from(foreign(32)), snapshot(toy_networks(3))
    learner.restart_from(earlier)
    expected = learner.candidate().hash
    for played in (with_noise_scaled(earlier, 0.3), without_noise(earlier)):
        learner.restart_from(played)
        assert learner.candidate().hash == expected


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


class Integrator:
    """On a first step it does nothing."""

    def __init__(self):
        self.total = np.zeros(2)

    def __call__(self, observation):
        action, self.total = self.total, self.total + 0.1
        return action


def test_a_controller_with_memory_is_copied_as_it_acts_along_its_episodes():
    path = np.repeat(np.linspace(-1, 1, 16, dtype=np.float32)[:, None], 2, axis=1)
    episode = replace(toy_rows(15, seed=0), observations=path[:-1], next_observations=path[1:])
    prior = ScriptedPolicy.named(f"{__name__}:Integrator", 0.0, SYSTEM)
    candidate = started_from(prior, Transitions.concatenate([episode] * 2)).candidate()
    copied = without_noise(candidate).act(path[:-1], None)
    assert copied[:, 0] == pytest.approx(0.1 * np.arange(15), abs=0.05)
