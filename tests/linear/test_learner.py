import pickle
from dataclasses import replace

import numpy as np
import pytest

from twbr_rllib.checkpoints.file import decode_state, encode_state
from twbr_rllib.data.collection import collect
from twbr_rllib.envs.factory import make_env
from twbr_rllib.linear.learner import LinearLearner
from twbr_rllib.linear.problems import DECISION, RIGHT, WRONG, counterexample
from twbr_rllib.records.messages import Hyperparameters
from twbr_rllib.settings.resolve import resolve_run

TASK = {"env": "twbr/Counterexample-v0", "env_config": {"lump_sum": 10}, "method": "twbr_linear"}
HYPERPARAMETERS = Hyperparameters({"cloned": 1.0}, kl_weight=0.05, threshold=0.4, offline_mass=1.0)
FEATURES = counterexample().features


def recorded(leak, skill="medium"):
    env = make_env(resolve_run(TASK | {"shift": {"kind": "leak", "level": leak}}))
    return collect(env, [env.unwrapped.behaviour(skill)], 2000, seed=0)


@pytest.fixture(scope="module")
def nominal():
    return recorded(0)


@pytest.fixture(scope="module")
def leaking():
    """The wrong action always fails, so it is worth 0 here and 9 offline."""
    return recorded(1)


def trained(offline, *online, hyperparameters=HYPERPARAMETERS, **values):
    learner = LinearLearner(resolve_run(TASK | {"linear.step_size": 1} | values), FEATURES, offline, {})
    for rows in online:
        learner.observe(rows, failed=False)
        overlap = learner.reweigh(hyperparameters)
        learner.learn(100, hyperparameters)
    return learner, overlap


def decision_values(learner):
    return FEATURES.pairs[DECISION] @ learner.critic


@pytest.mark.parametrize(
    ("values", "admit_rate", "wrong_value"),
    [
        ({}, 0.75, 0),
        ({"linear.refresh": "minibatch"}, 0.75, 0),
        ({"linear.radius": "certified"}, 0, 0),
        ({"method": "online_only_linear"}, 0, 0),
        ({"method": "naive_linear"}, 1, 4.5),
    ],
)
def test_only_naive_replay_learns_from_the_shifted_pair(values, admit_rate, wrong_value, nominal, leaking):
    learner, overlap = trained(nominal, leaking, **values)
    assert overlap.admit_rate == pytest.approx(admit_rate, abs=0.03)
    assert decision_values(learner) == pytest.approx([wrong_value, 9], abs=0.01)


@pytest.mark.parametrize("refresh", ["schedule", "minibatch"])
def test_the_mass_and_soft_weights_multiply_the_offline_counts(refresh, nominal, leaking):
    values = {"replay.weight": {"type": "soft", "temperature": 1}, "linear": {"radius_scale": 0, "refresh": refresh}}
    learner, _ = trained(nominal, leaking, hyperparameters=replace(HYPERPARAMETERS, offline_mass=2), **values)
    weight = 2 * np.exp(-np.sqrt(2))
    assert decision_values(learner)[WRONG] == pytest.approx(9 * weight / (1 + weight), rel=0.04)


@pytest.mark.parametrize(("refresh", "admit_rate"), [("schedule", 0), ("minibatch", 1)])
def test_only_the_schedule_keeps_old_scores_until_a_refresh_is_due(refresh, admit_rate, nominal):
    _, overlap = trained(nominal, nominal[:2], nominal, **{"linear.refresh": refresh, "replay.refresh_every": 2001})
    assert overlap.admit_rate == admit_rate


def test_a_window_forgets_a_shift_that_has_passed(nominal, leaking):
    learner, overlap = trained(nominal, leaking, nominal, **{"mismatch.window": 2000})
    assert (overlap.admit_rate, *decision_values(learner)) == pytest.approx((1, 9, 9), abs=0.01)
    assert trained(nominal, leaking, nominal)[1].admit_rate < 0.8


@pytest.mark.parametrize("refresh", ["schedule", "minibatch"])
def test_forgetting_leaves_no_trace_of_the_old_target_also_in_a_restored_learner(refresh, nominal, leaking):
    values = {"linear.refresh": refresh, "replay.refresh_every": 5000}
    (learner, before), (restored, _) = trained(nominal, leaking, **values), trained(nominal, leaking[:2], **values)
    learner.observe(leaking, failed=False)
    learner.forget_target()
    restored.set_state(decode_state(encode_state(learner.get_state())))
    for each in (learner, restored):
        each.observe(nominal, failed=False)
        assert before.admit_rate < 0.8 < each.reweigh(HYPERPARAMETERS).admit_rate == 1
        each.learn(100, HYPERPARAMETERS)
        assert decision_values(each) == pytest.approx([9, 9], abs=0.01)
    assert restored.candidate().hash == learner.candidate().hash


@pytest.mark.parametrize("target", ["control", "evaluation"])
def test_the_critic_learns_the_best_policys_values_or_the_candidates(target, cache_dir):
    chain = {"env": "twbr/LeakingChain-v0", "method": "twbr_linear", "env_config": {"margin": 0.5}}
    settings = resolve_run(chain | {"linear.target": target, "linear.critic_ridge": 1e-6})
    env = make_env(settings)
    rows = collect(env, [env.unwrapped.behaviour("medium")], 100, seed=0)
    learner = LinearLearner(settings, env.unwrapped.mdp.features, rows, {})
    learner.observe(rows, failed=False)
    learner.reweigh(HYPERPARAMETERS)
    learner.learn(1000, HYPERPARAMETERS)
    following = {"control": 10, "evaluation": 7.5}[target]  # a new candidate is uniform, and earns 0.75 a step
    assert learner.critic[:2] == pytest.approx([1 + 0.9 * following, 0.5 + 0.9 * following], abs=1e-3)


def test_the_cloned_prior_takes_actions_as_often_as_the_data_does():
    rows = recorded(0, "expert")
    learner, _ = trained(rows, rows, **{"linear.exploration": 0})
    seen = np.mean(rows.actions[rows.observations[:, 0] == DECISION] == WRONG)
    assert learner.priors()["cloned"].probabilities(FEATURES.pairs)[DECISION, WRONG] == pytest.approx(seen, abs=0.002)


def test_a_candidate_is_frozen_and_a_restart_returns_to_the_prior(nominal, leaking):
    learner, _ = trained(nominal, leaking, **{"linear.exploration": 0})
    candidate, cloned = learner.candidate(), learner.priors()["cloned"]
    assert learner.predicted_gains(cloned) == pytest.approx([4.5 / 2], rel=0.1)  # half the states are the decision
    learner.restart_from(cloned)
    assert learner.candidate().hash == cloned.hash
    assert candidate.probabilities(FEATURES.pairs)[DECISION, RIGHT] == pytest.approx(1)


def test_a_restored_learner_goes_on_exactly_as_the_original(nominal, leaking):
    values = {"mismatch.window": 300, "linear": {"refresh": "minibatch", "target": "evaluation"}}
    (original, _), (restored, _) = trained(nominal, leaking[:400], **values), trained(nominal, nominal[:2], **values)
    original.observe(leaking[400:500], failed=False)
    restored.set_state(pickle.loads(pickle.dumps(original.get_state())))
    one, other = (
        (each.reweigh(HYPERPARAMETERS), each.learn(5, HYPERPARAMETERS), each.candidate().hash)
        for each in (original, restored)
    )
    assert one == other
