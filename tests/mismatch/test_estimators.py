import math

import numpy as np
import pytest
import torch

from benchmarks.assessment import assess
from tests.learning.toy import toy_settings
from tests.mismatch.systems import EPISODES_A_GAIN, GAINS, assessed, dataset, rows_with, true_error
from twbr_rllib.data.collection import collect
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.errors import InputError
from twbr_rllib.mismatch.latent_mmd import squared_mmd
from twbr_rllib.mismatch.protocol import Mismatch
from twbr_rllib.mismatch.weights import Clipped, Hard, Soft
from twbr_rllib.policies.uniform import UniformPolicy
from twbr_rllib.settings.resolve import resolve_run


def forward(states, rng):
    return rng.uniform(0, 2, states.shape).astype(np.float32)


def scores_of(estimator, online, **overrides):
    return assessed(online, mismatch__estimator=estimator, **overrides).mismatch.bound.numpy()


@pytest.mark.parametrize("estimator", ["disagreement", "density_ratio"])
def test_novelty_estimators_see_another_policy_and_miss_a_weaker_motor(estimator):
    scores, actions = scores_of(estimator, rows_with(0.5, policy=forward)), dataset().actions
    tried, untried = scores[(actions > 0.5).all(axis=1)], scores[(actions < -0.5).all(axis=1)]
    assert np.median(tried) < 0.08
    assert np.median(untried) > 5 * np.median(tried)


def test_the_density_ratio_is_the_soft_weight():
    """Where both actions are positive, the online density is 4 times the offline one."""
    estimator, actions = {"type": "density_ratio", "max_ratio": 8}, dataset().actions
    weights = assessed(rows_with(1, policy=forward), mismatch__estimator=estimator, replay__weight="soft").weights
    assert np.median(weights[(actions > 0.3).all(axis=1)]) == pytest.approx(4 / 8, abs=0.1)
    assert np.median(weights[(actions < -0.3).any(axis=1)]) < 0.01


@pytest.mark.parametrize("estimator", ["transition_ratio", "latent_mmd"])
def test_estimators_that_read_outcomes_see_a_reversed_motor(estimator):
    same, reversed_motor = (np.median(scores_of(estimator, rows_with(gain))) for gain in (1, -1))
    assert same < 0.08 < 0.3 < reversed_motor


def test_the_mmd_of_two_points_has_its_closed_form():
    here, there = torch.zeros(1, 4, 2), torch.tensor([3.0, 4]).expand(1, 4, 2) / 5
    assert squared_mmd(here, there).item() == pytest.approx(2 - 2 * math.exp(-1 / 2))


def test_episodes_are_kept_or_dropped_whole():
    weights = assessed(rows_with(1), "mixed", mismatch__estimator="episodes").weights
    np.testing.assert_array_equal(weights, np.repeat(np.equal(GAINS, 1), 100 * EPISODES_A_GAIN))


def test_the_controls_admit_their_share_and_only_the_fixed_fraction_knows_which():
    errors = true_error(dataset(), 0.5)
    best, any_rows = (
        assessed(rows_with(0.5), mismatch__estimator={"type": name, "share": 0.3}).weights > 0
        for name in ("fraction", "random")
    )
    assert best.mean() == any_rows.mean() == 0.3
    assert errors[best].max() == pytest.approx(np.quantile(errors, 0.3), abs=0.02)
    assert errors[any_rows].mean() == pytest.approx(errors.mean(), abs=0.02)


def test_the_oracle_gives_the_pendulums_closed_form():
    settings = resolve_run({"env": "Pendulum-v1", "method": "oracle", "shift": {"kind": "actuator", "level": 1}})
    with make_env(resolve_run({"env": "Pendulum-v1"})) as env:
        system = describe(env)
        rows = collect(env, [UniformPolicy(system)], 400, seed=0)
    found = assess(rows, rows, system, settings).mismatch
    # A step adds 3 · torque · 0.05 to the speed, so a reversed motor takes twice that away.
    expected = -0.3 * rows.actions[:, 0] / (rows.next_observations - rows.observations)[:, 2].std()
    unclipped = np.abs(rows.next_observations[:, 2]) < 7.3
    np.testing.assert_allclose(found.by_dimension[unclipped, 2], expected[unclipped], atol=1e-4)
    assert not found.reward.gap.any()


def test_weights_worked_by_hand():
    mismatch = Mismatch(torch.tensor([0.0, 0.25, 0.5, torch.nan]), torch.tensor([0.0, 0.25, 0.5, 0]))
    assert Hard()(None, mismatch, 0.5).tolist() == [1, 1, 0, 0]
    assert Soft(temperature=2)(None, mismatch, 0.5).tolist() == pytest.approx([1, math.exp(-1), math.exp(-2), 0])
    assert Clipped(temperature=2)(None, mismatch, 0.5).tolist() == pytest.approx([1, math.exp(-1), 0, 0])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"replay__weight": "sof"}, "Did you mean `soft`"),
        ({"replay__weight": {"type": "hard", "temperature": 2}}, "`hard` has no option `temperature`"),
        ({"mismatch__estimator": {"type": "random", "shar": 0.2}}, "Its options are share"),
        ({"mismatch__estimator": {"type": "random", "share": 0}}, "mismatch.estimator.share"),
        ({"mismatch__window": 50}, "min_rows"),
    ],
)
def test_a_wrong_choice_is_refused_with_the_way_out(setting, message):
    with pytest.raises(InputError, match=message):
        toy_settings(**setting)


def test_an_option_adds_to_a_presets_short_form():
    methods = {"gentle": {"base": "twbr", "replay.weight": "soft"}}
    weight = resolve_run({"env": "any", "method": "gentle", "replay.weight.temperature": 2}, methods).replay.weight
    assert (weight.type, weight.options) == ("soft", {"temperature": 2})
