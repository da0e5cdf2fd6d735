import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode

from tests.learning.toy import toy_hyperparameters, toy_learner, toy_networks, toy_rows
from twbr_rllib.learning.actors import snapshot

STATES = np.random.default_rng(5).uniform(-1, 1, (200, 2)).astype(np.float32)


def mean_actions(policy):
    return replace(policy, deterministic=True).act(STATES, None)


def reversed_motor(states):
    return -1.0


def iterate(learner, rows, updates, **changes):
    learner.observe(rows, failed=False)
    overlap = learner.reweigh(toy_hyperparameters(**changes))
    return overlap, learner.learn(updates, toy_hyperparameters(**changes))


def test_with_all_weights_zero_an_update_is_the_online_only_update():
    filtered, online_only = toy_learner(), toy_learner(method="online_only")
    overlap, _ = iterate(filtered, toy_rows(500, 1, reversed_motor), 30, threshold=1e-9)
    iterate(online_only, toy_rows(500, 1, reversed_motor), 30)
    assert overlap.admit_rate == 0
    assert filtered.candidate().hash == online_only.candidate().hash != filtered.priors()["prior"].hash


def test_with_all_weights_one_an_update_is_the_naive_update():
    filtered, naive, online_only = toy_learner(), toy_learner(method="naive"), toy_learner(method="online_only")
    for learner in (filtered, naive, online_only):
        iterate(learner, toy_rows(500, 1), 30, threshold=1e9)
    assert filtered.candidate().hash == naive.candidate().hash != online_only.candidate().hash


def test_under_a_reversed_motor_filtered_replay_learns_the_right_sign_and_naive_replay_does_not():
    pushes = {}
    for method in ("twbr", "naive"):
        learner = toy_learner(method=method)
        iterate(learner, toy_rows(2000, 1, reversed_motor), 900, offline_mass=3.0)
        pushes[method] = np.mean(mean_actions(learner.candidate()) * np.sign(STATES))
    # With the motor reversed, x falls toward 0 when the action has x's own sign.
    assert pushes["twbr"] > 0.3
    assert pushes["naive"] < -0.3


def test_a_large_kl_weight_holds_the_candidate_at_the_prior():
    divergences = [iterate(toy_learner(method="naive"), toy_rows(500, 1), 200, kl_weight=w)[1].kl for w in (10, 0)]
    assert divergences[0] < 0.05 < 1 < divergences[1]


def test_a_snapshot_stays_frozen_and_the_candidate_can_return_to_it():
    learner = toy_learner(method="naive")
    iterate(learner, toy_rows(500, 1), 10)
    passed = learner.candidate()
    actions = mean_actions(passed)
    learner.learn(10, toy_hyperparameters())
    assert learner.candidate().hash != passed.hash
    learner.restart_from(passed)
    assert learner.candidate().hash == passed.hash
    np.testing.assert_array_equal(mean_actions(passed), actions)


def test_a_prior_with_other_observation_statistics_is_taken_over_exactly():
    prior = replace(
        snapshot(toy_networks(3)), observation_mean=np.float32([1, -2]), observation_std=np.float32([3, 0.5])
    )
    learner = toy_learner({"prior": prior}, method="online_only")
    learner.restart_from(prior)
    np.testing.assert_allclose(mean_actions(learner.candidate()), mean_actions(prior), atol=1e-5)


@dataclass(frozen=True)
class Proportional:
    gain: float
    hash = "proportional"

    def start_episode(self, rng):
        return lambda state: self.gain * state


def test_a_scripted_prior_is_distilled_for_the_actor_but_deployed_as_it_is():
    learner = toy_learner({"prior": Proportional(-1.5)}, method="online_only")
    learner.restart_from(learner.priors()["prior"])
    assert learner.priors()["prior"] == Proportional(-1.5)
    assert np.abs(mean_actions(learner.candidate()) + 1.5 * STATES).mean() < 0.1


def test_the_critics_predict_a_gain_over_a_policy_that_pushes_the_wrong_way():
    learner = toy_learner(method="naive")
    iterate(learner, toy_rows(1000, 1), 500)
    assert min(learner.predicted_gains(Proportional(2.0))) > 0.05
    assert learner.predicted_gains(learner.candidate()) == [0, 0]


def test_a_restored_learner_goes_on_as_the_original_does():
    original, restored = toy_learner(), toy_learner()
    iterate(original, toy_rows(1000, 1), 11)
    state = original.get_state()
    expected = [iterate(original, toy_rows(600, seed), 11) for seed in (2, 3)]
    restored.set_state(pickle.loads(pickle.dumps(state)))
    assert [iterate(restored, toy_rows(600, seed), 11) for seed in (2, 3)] == expected
    assert restored.candidate().hash == original.candidate().hash


def test_divergence_is_reported_and_never_becomes_a_candidate():
    learner = toy_learner(method="online_only", learner__reward_scale=1e38)
    with pytest.raises(FloatingPointError, match="reward_scale"):
        iterate(learner, toy_rows(100, 1), 10)


@pytest.mark.filterwarnings("ignore:Accessing the data pointer of FakeTensor")
def test_the_state_of_a_learner_on_a_gpu_needs_no_gpu(monkeypatch):
    learner = toy_learner(method="naive")
    with FakeTensorMode():  # tensors that have a device, and no memory
        on_gpu = {"networks.actor.flat": torch.zeros(3, device="cuda")}
    monkeypatch.setattr(learner._updater, "state_dict", lambda: on_gpu)
    assert learner.get_state()["updater"]["networks.actor.flat"].is_cpu
