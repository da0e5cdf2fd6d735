from dataclasses import replace

import numpy as np
import pytest

from tests.learning.toy import SYSTEM, toy_rows, toy_settings
from twbr_rllib.data.loading import Dataset
from twbr_rllib.learning.actors import snapshot
from twbr_rllib.learning.pretraining import PriorPlan, cached_priors, train_priors
from twbr_rllib.records.messages import silent


def timid(states, rng):
    return (-0.4 * states + rng.normal(0, 0.5, states.shape)).clip(-2, 2).astype(np.float32)


def gain_of(policy, states):
    return np.polyfit(states.ravel(), replace(policy, deterministic=True).act(states, None).ravel(), 1)[0]


def test_cloning_finds_the_behaviour_and_the_offline_policy_improves_on_it_cautiously():
    rows = toy_rows(4000, seed=0, policy=timid)
    plan = PriorPlan.of(toy_settings(pretrain__offline_updates=1200), SYSTEM)
    cloned, networks = train_priors(plan, rows, silent)
    assert gain_of(cloned, rows.observations) == pytest.approx(-0.4, abs=0.05)
    assert -1.6 < gain_of(snapshot(networks), rows.observations) < -0.55  # the best policy saturates, at about -3

    actions = cloned.act(np.zeros((5000, 2), np.float32), np.random.default_rng(0))
    assert np.arctanh(actions / 2).std(axis=0) == pytest.approx(plan.pretrain.action_noise, rel=0.05)


def test_priors_are_trained_again_only_when_something_that_they_depend_on_changes(tmp_path):
    def trains(data_seed=0, **overrides):
        rows, shown = toy_rows(100, data_seed), []
        settings = toy_settings(**{"pretrain__cloning_updates": 2, "pretrain__offline_updates": 2} | overrides)
        dataset = Dataset(rows, rows.content_hash(), ())
        cached_priors(PriorPlan.of(settings, SYSTEM), dataset, tmp_path, lambda *progress: shown.append(progress))
        return bool(shown)

    assert trains()
    assert not trains(seed=3, method="naive", learner__actor_step_size=0.1)
    assert trains(data_seed=1)
    assert trains(pretrain__seed=1)
    assert trains(learner__discount=0.9)
