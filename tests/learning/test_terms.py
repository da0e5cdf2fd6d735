import re
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from tests.learning.test_deep import iterate, mean_actions
from tests.learning.toy import toy_hyperparameters, toy_learner, toy_rows
from twbr_rllib.checkpoints.file import decode_state, encode_state
from twbr_rllib.errors import InputError
from twbr_rllib.settings.plugins import load_code


def trained(term, updates=30, **settings):
    learner = toy_learner(method="naive", learner__loss_term=term, **settings)
    iterate(learner, toy_rows(500, 1), updates)
    return learner


class Toward:
    def __init__(self, action):
        self.action = action

    def actor_loss(self, update):
        return 100 * (update.sample_actions(update.batch.observations) - self.action).square().mean()


class Undo:
    """Equation 5 with the other sign."""

    def critic_loss(self, update):
        errors = update.q_values(update.batch.observations, update.batch.actions) - update.targets
        return -(update.row_weights * errors.square()).sum()


class RewardModel(nn.Module):
    def setup(self, system):
        self.model = nn.Linear(system.observation_size, 1)

    def critic_loss(self, update):
        rows = update.batch
        predicted = self.model(rows.observations)[:, 0]
        pull = (update.q_values(rows.observations, update.sample_actions(rows.observations)) - predicted.detach()).abs()
        return (predicted - rows.rewards).square().mean() + pull.mean()


@pytest.mark.parametrize("step", ["fast", "reference"])
def test_an_actors_term_steers_the_actor(step):
    learner = trained({"type": Toward, "action": 0.5}, 300, learner__step=step)
    assert mean_actions(learner.candidate()).mean() == pytest.approx(1.0, abs=0.15)  # the range is [-2, 2]


@pytest.mark.parametrize("step", ["fast", "reference"])
def test_a_term_sees_the_targets_and_weights_that_train_the_critics(step):
    plain, undone = (trained(term, 1, learner__step=step)._networks.critics.flat.grad for term in (None, Undo))
    assert undone.abs().max() < 1e-5 * plain.abs().max()


def test_a_term_is_told_which_rows_are_offline():
    seen = []

    class Witness:
        def critic_loss(self, update):
            seen.append((update.is_offline, update.batch.rewards))
            return torch.zeros(())

    learner, online = toy_learner(method="naive", learner__loss_term=Witness), toy_rows(500, 1)
    online.rewards[:] = 1  # every offline reward is negative
    iterate(learner, online, 3)
    assert [int(is_offline.sum()) for is_offline, _ in seen] == [32] * 3
    assert all(torch.equal(is_offline, rewards < 0) for is_offline, rewards in seen)


def test_a_terms_own_parameters_are_trained_and_restored():
    learner, restored = trained(RewardModel, 400), toy_learner(method="naive", learner__loss_term=RewardModel)
    assert learner._updater.loss_term.term.model.bias.item() == pytest.approx(-2 / 3, abs=0.1)  # the mean of -|x|²
    restored.set_state(decode_state(encode_state(learner.get_state())))
    for one in (learner, restored):
        one.learn(10, toy_hyperparameters())
    assert restored.candidate().hash == learner.candidate().hash


def test_the_docs_example_lowers_the_value_of_the_actors_actions(tmp_path):
    page = (Path(__file__).parents[2] / "docs/loss-terms.md").read_text()
    (tmp_path / "cautious.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    load_code([tmp_path / "cautious.py"])
    values = []
    for weight in (0, 1):
        learner = trained({"type": "cautious:Conservative", "weight": weight}, 100)
        values.append(learner.learn(0, toy_hyperparameters()).mean_q)
    assert np.diff(values) < -0.1


class Vector:
    def critic_loss(self, update):
        return update.targets


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (Vector, r"shape \[64\]. Return a tensor that holds one number"),
        (nn.Identity, "no method `adjust`, `critic_loss` or `actor_loss`"),
        ({"type": Toward, "acton": 1}, "keyword arguments"),
        ("cql", "there is no `cql`. Give module:object"),
    ],
)
def test_a_wrong_term_is_refused(term, message):
    with pytest.raises(InputError, match=message):
        trained(term)


class Transposed(nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = nn.Parameter(torch.ones(2, 3).T)

    def critic_loss(self, update):
        return self.weights.square().sum()


def test_a_terms_parameter_may_have_any_layout():
    state = trained(Transposed).get_state()["updater"]
    assert (state["loss_term.term.weights"] < 0.95).all()


class Discount:
    def adjust(self, update):
        update.row_weights[update.offline] /= 2
        update.batch.rewards[update.offline] += 1


class DiscountByLoss:
    """What `Discount` should amount to."""

    def critic_loss(self, update):
        errors = update.q_values(update.batch.observations, update.batch.actions) - update.targets
        changed = (errors - update.settings.reward_scale).square() / 2 - errors.square()
        return (update.row_weights * update.is_offline * changed).sum()


def test_a_term_may_adjust_one_updates_rewards_and_weights_and_leaves_the_next_ones_alone():
    plain, adjusted, added = (trained(term, 3)._networks.critics.flat.grad for term in (None, Discount, DiscountByLoss))
    torch.testing.assert_close(adjusted, added, rtol=1e-3, atol=1e-4)
    assert not torch.allclose(adjusted, plain, atol=1e-2)
