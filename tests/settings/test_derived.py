from dataclasses import replace

import numpy as np
import pytest

from tests.learning.toy import SYSTEM, toy_rows
from twbr_rllib.settings.derived import DERIVED_KEYS, derive, unset_keys, values_of
from twbr_rllib.settings.resolve import resolve_run, shipped_presets
from twbr_rllib.settings.run import RunSettings

ROWS = replace(toy_rows(1000, 0), rewards=np.resize(np.float32([-4, 4]), 1000))


def derived(values=None, rows=ROWS, horizon=50):
    return derive(resolve_run({"env": "toy:make"} | (values or {})), replace(SYSTEM, max_episode_steps=horizon), rows)


@pytest.mark.parametrize(
    ("horizon", "ends", "discount"), [(10, 0, 0.9), (200, 0, 0.975), (1000, 0, 0.98), (1000, 1, 0.99)]
)
def test_the_discount_follows_the_horizon(horizon, ends, discount):
    rows = replace(ROWS, terminations=np.arange(1000) < ends)
    assert derived(rows=rows, horizon=horizon).learner.discount == pytest.approx(discount)


@pytest.mark.parametrize(
    ("rewards", "scale"),
    [([-4, 4], 0.05), ([99, 101], 0.004), ([0] * 999 + [8], 0.025), ([0], 0.2), ([-4, 4] * 499 + [-4, 1e6], 0.05)],
)
def test_the_reward_scale_suits_plain_offset_sparse_and_absent_rewards_and_a_rare_outlier(rewards, scale):
    rows = replace(ROWS, rewards=np.resize(np.float32(rewards), 1000))
    assert derived(rows=rows).learner.reward_scale == pytest.approx(scale)


@pytest.mark.parametrize("key", DERIVED_KEYS)
def test_a_value_that_the_user_sets_wins_even_if_it_is_the_fixed_default(key):
    given = values_of(RunSettings(env="toy:make"), (key,))
    assert values_of(derived(given), (key,)) == given


def test_a_kl_weight_and_a_threshold_that_the_user_sets_keep_their_meaning():
    settings = derived({"kl.weight": 0.3, "replay.threshold": 0.05})
    assert (settings.learner.reward_scale, settings.replay.adaptive) == (0.1, False)


def test_the_derived_kl_weight_follows_a_reward_scale_that_the_user_sets():
    assert derived({"learner.reward_scale": 0.5}).kl.weight == pytest.approx(10 * derived().kl.weight)


@pytest.mark.parametrize("method", [name for name in shipped_presets() if "linear" not in name])
def test_derived_settings_are_valid_and_final(method):
    settings = derived({"method": method})
    assert not unset_keys(settings)
    assert RunSettings.model_validate_json(settings.model_dump_json()) == settings


def test_the_baselines_get_the_same_learner_but_no_rollouts_and_the_papers_method_no_addition():
    ours, paper, *baselines = (derived({"method": name}) for name in ("twbr", "twbr_paper", "online_only", "naive"))
    assert (ours.kl.anchor, ours.replay.adaptive, ours.replay.imagined_mass) == ("moving", False, 1)
    assert (paper.kl.anchor, paper.replay.adaptive, paper.replay.imagined_mass) == ("prior", False, 0)
    for other in baselines:
        assert (other.learner, other.kl, other.replay.imagined_mass) == (ours.learner, ours.kl, 0)


@pytest.mark.parametrize(
    "own", [{"replay.mass": 0}, {"replay.weight": "mine:Rule"}, {"learner.loss_term": "mine:Term"}]
)
def test_a_batch_that_the_user_has_shaped_gets_no_rollouts_unasked(own):
    assert derived(own).replay.imagined_mass == 0


def test_a_blend_of_priors_is_a_fixed_anchor_whose_weight_decays():
    kl = derived({"prior_choice.blend": "mixture"}).kl
    assert (kl.anchor, kl.decay) == ("prior", 0.1)
