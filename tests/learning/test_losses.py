import math

import pytest
import torch
from torch.distributions import Normal

from twbr_rllib.learning.losses import (
    actor_loss,
    bellman_targets,
    critic_loss,
    gaussian_kl,
    mixture_kl,
    product_of_experts,
)
from twbr_rllib.nets.networks import Gaussian


def gaussian(mean, std):
    return Gaussian(torch.tensor(mean), torch.tensor(std).log())


def test_targets_use_the_lowest_critic_and_stop_where_the_task_ends():
    next_values = torch.tensor([[10.0, 10.0], [4.0, 20.0]])
    targets = bellman_targets(torch.tensor([1.0, 2.0]), torch.tensor([1.0, 0.0]), next_values, discount=0.5)
    assert targets.tolist() == [3.0, 2.0]


def test_losses_worked_by_hand():
    values = torch.tensor([[1.0, 5.0], [3.0, 2.0]])
    assert critic_loss(values, torch.tensor([0.0, 2.0]), torch.tensor([1.0, 0.5])) == 1 + 9 + 4.5
    assert actor_loss(values, torch.tensor([2.0, 4.0]), kl_weight=0.25) == 0.75 - 1.5


def test_kl_has_its_closed_form():
    assert gaussian_kl(gaussian([[0.3]], [[0.5]]), gaussian([[0.0]], [[1.0]])) == pytest.approx(0.363147, abs=1e-6)


def test_sampled_kl_to_a_mixture_matches_quadrature():
    grid = torch.linspace(-8, 8, 4001)
    own, blend = Normal(0.3, 0.5).log_prob(grid).exp(), 0.25 * Normal(-1.0, 1.0).log_prob(grid).exp()
    blend += 0.75 * Normal(1.0, 0.7).log_prob(grid).exp()
    expected = torch.trapezoid(torch.xlogy(own, own / blend), grid).item()

    policy, priors = gaussian([[0.3]], [[0.5]]), gaussian([[[-1.0]], [[1.0]]], [[[1.0]], [[0.7]]])
    sample = policy.sample(torch.randn(200_000, 1, generator=torch.Generator().manual_seed(0)))
    assert mixture_kl(policy, priors, torch.tensor([0.25, 0.75]), sample).mean() == pytest.approx(expected, abs=0.01)


def test_a_product_of_experts_leans_to_the_surer_one():
    product = product_of_experts(gaussian([[[0.0]], [[5.0]]], [[[1.0]], [[0.5]]]), torch.tensor([0.5, 0.5]))
    assert product.mean.item() == pytest.approx(4.0)
    assert product.log_std.exp().item() == pytest.approx(math.sqrt(1 / 2.5))
