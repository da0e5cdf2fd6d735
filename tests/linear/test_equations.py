import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import rel_entr, softmax

from twbr_rllib.errors import InputError
from twbr_rllib.linear.certificate import certify, fit_model, mismatch_bound, transfer_weights
from twbr_rllib.linear.features import TableFeatures
from twbr_rllib.linear.fitted import fit_critic
from twbr_rllib.linear.policy import LinearPolicy, improved
from twbr_rllib.linear.problems import random_linear
from twbr_rllib.linear.ridge import RidgeModel
from twbr_rllib.linear.rows import FeatureRows
from twbr_rllib.settings.linear import LinearSettings
from twbr_rllib.settings.transfer import WeightSettings
from twbr_rllib.theory.cost import inverse_error
from twbr_rllib.theory.samples import expected_rows


def test_row_by_row_updates_and_removals_equal_a_direct_regression():
    rng = np.random.default_rng(0)
    features, targets = rng.normal(size=(60, 4)), rng.normal(size=(60, 2))
    model = RidgeModel.fit(features[:10], targets[:10], np.ones(10), ridge=2.0)
    for row, count in [*((row, 1) for row in range(10, 60)), *((row, -1) for row in range(20))]:
        model.update(features[row], targets[row], count)
    padded = np.vstack([features[20:], np.sqrt(2) * np.eye(4)])
    assert model.parameters == pytest.approx(np.linalg.lstsq(padded, np.vstack([targets[20:], np.zeros((4, 2))]))[0])
    assert model.information == pytest.approx(np.log(np.linalg.det(padded.T @ padded / 2)))


def test_the_running_inverse_is_accurate_after_100_000_updates():
    assert inverse_error(100_000, dimension=8) < 1e-8


def one_pair(count, reward, next_state):
    return FeatureRows(
        np.ones((1, 1)), np.array([reward]), np.zeros((1, 1, 1)), np.eye(2)[[next_state]], np.array([count])
    )


def test_the_certificate_adds_a_radius_for_each_model_at_half_of_delta():
    settings = LinearSettings(enabled=True, radius="certified")
    online, offline = fit_model(one_pair(99, 0, 0), settings), fit_model(one_pair(399, 0, 1), settings)
    radii = 2 * np.sqrt(4 * np.log(5) + 2 * np.log(40) + np.log([100, 400])) + 1
    [certified] = certify(online, offline, np.ones((1, 1)), settings)
    [scaled] = certify(online, offline, np.ones((1, 1)), LinearSettings(enabled=True))
    assert certified.bound == pytest.approx(np.hypot(0.99, 0.9975) + radii[0] / 10 + radii[1] / 20)
    assert scaled.slack == pytest.approx(certified.slack / 20)


@pytest.mark.parametrize(("reward_bound", "mismatch"), [(None, 0), (4, 0.75)])
def test_only_the_reward_certificate_sees_a_reward_shift(reward_bound, mismatch):
    settings = LinearSettings(enabled=True, radius="certified", reward_bound=reward_bound)
    online, offline = (fit_model(one_pair(1e10, reward, 0), settings) for reward in (2, -1))
    assert mismatch < mismatch_bound(online, offline, np.ones((1, 1)), settings) < mismatch + 0.001


def test_a_reward_past_its_bound_is_refused():
    with pytest.raises(InputError, match=r"size 2 is past linear\.reward_bound"):
        fit_model(one_pair(1, -2, 0), LinearSettings(enabled=True, reward_bound=1))


@pytest.mark.parametrize(
    ("rule", "weights"), [("hard", [1, 1, 0]), ("soft", np.exp([0, -5, -6])), ("clipped", [1, np.exp(-5), 0])]
)
def test_only_soft_weights_go_on_past_the_threshold(rule, weights):
    assert transfer_weights(np.array([0, 0.5, 0.6]), WeightSettings(type=rule), threshold=0.5) == pytest.approx(weights)


@pytest.mark.parametrize("dimension", [None, 4])
def test_fitted_iteration_on_exact_rows_finds_the_exact_values(dimension):
    mdp, policy = random_linear(dimension=dimension, seed=3), np.random.default_rng(0).dirichlet(np.ones(3), 5)
    rows, pairs = expected_rows(mdp), mdp.features.pairs
    evaluated = fit_critic(rows, discount=0.9, ridge=0, policy=np.tile(policy, (15, 1)))
    assert pairs @ evaluated == pytest.approx(mdp.action_values(policy, 0.9), abs=1e-5)
    assert pairs @ fit_critic(rows, discount=0.9, ridge=0) == pytest.approx(mdp.optimal_action_values(0.9), abs=1e-5)


def test_fitted_iteration_stays_bounded_where_the_projected_backup_expands():
    doubling = FeatureRows(np.array([[0.5]]), np.array([1.0]), np.ones((1, 1, 1)), np.ones((1, 1)), np.ones(1))
    assert fit_critic(doubling, discount=0.9, ridge=0) == pytest.approx([20])


def test_the_policy_step_maximises_value_less_the_kl_term():
    anchor, critic, features = np.array([0.5, -1, 0]), np.array([1.0, 2, 0.5]), TableFeatures.one_hot(1, 3)
    best = minimize(lambda x: 0.7 * rel_entr(softmax(x), softmax(anchor)).sum() - softmax(x) @ critic, np.zeros(3))
    policy = LinearPolicy(features, improved(anchor, critic, kl_weight=0.7))
    assert policy.probabilities(features.pairs[0]) == pytest.approx(softmax(best.x), abs=1e-4)
    assert LinearPolicy(features, improved(anchor, critic, kl_weight=0)).probabilities(features.pairs[0])[1] == 1
