import copy
from functools import partial

import pytest
import torch

from twbr_rllib.nets.backprop import Adam, Backprop, Predictor, flushing_denormals
from twbr_rllib.nets.networks import StackedMLP

ROWS = 7


def random_network(sizes, activation, members=3):
    network = StackedMLP(sizes, members=members, activation=activation)
    network.initialise(torch.Generator().manual_seed(0))
    return network


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("activation", ["relu", "norm_relu", "silu"])
@pytest.mark.parametrize("sizes", [(5, 64, 9, 1), (5, 15, 4), (5, 1, 8, 8, 2), (5, 1)])
@pytest.mark.parametrize("shared", [True, False])
def test_hand_derived_passes_agree_with_autograd(activation, sizes, shared):
    torch.manual_seed(0)
    network = random_network(sizes, activation)
    exact, backprop = copy.deepcopy(network).double(), Backprop(network, ROWS, shared_inputs=shared)
    assert_close = partial(torch.testing.assert_close, rtol=1e-4, atol=1e-4, check_dtype=False)
    for _ in range(2):  # the second round finds the first one's values in the buffers
        inputs = torch.randn((ROWS, 5) if shared else (3, ROWS, 5), dtype=torch.float64, requires_grad=True)
        expected = exact(inputs)
        gradient = torch.randn_like(expected) * (torch.rand(3, ROWS, 1) < 0.7)
        by_parameters, by_inputs = torch.autograd.grad(expected, [exact.flat, inputs], gradient)

        assert_close(backprop.forward(inputs.detach()), expected)
        backprop.output_gradient.copy_(gradient)
        backprop.backward_pass()
        assert_close(network.flat.grad, by_parameters)
        if shared:
            last_columns = torch.empty(1, ROWS, 3)
            backprop.bind_to_inputs(last_columns)()
            assert_close(last_columns[0], by_inputs[:, 2:])


def test_each_member_is_an_ordinary_perceptron():
    network, inputs = random_network((3, 4, 2), "relu"), torch.randn(ROWS, 3)
    (first, first_bias), (second, second_bias) = network.layers()
    for member in range(3):
        hidden = torch.nn.functional.linear(inputs, first[member].T, first_bias[member, 0]).relu()
        expected = torch.nn.functional.linear(hidden, second[member].T, second_bias[member, 0])
        torch.testing.assert_close(network(inputs)[member], expected)


def test_adam_takes_the_steps_of_torchs_own():
    ours, theirs = random_network((3, 4, 2), "relu"), random_network((3, 4, 2), "relu")
    adam, reference = Adam(ours.flat), torch.optim.Adam(theirs.parameters(), lr=0.01)
    for _ in range(5):
        ours.flat.grad = theirs.flat.grad = torch.randn_like(ours.flat)
        adam.step(0.01)
        reference.step()
    torch.testing.assert_close(ours.flat, theirs.flat)


def test_denormals_are_back_after_learning():
    tiny = 5e-324
    with flushing_denormals():
        pass
    assert tiny * 2 > 0


@pytest.mark.parametrize("rows", [0, 1, 16, 37])
def test_a_predictor_takes_any_number_of_rows_and_follows_the_weights(rows):
    network, inputs = random_network((3, 4, 2), "relu"), torch.randn(rows, 3)
    predictor = Predictor(network, rows_a_pass=16)
    network.flat.detach().mul_(2)
    torch.testing.assert_close(predictor(inputs), network(inputs))
