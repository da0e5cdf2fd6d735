import pytest
import torch

from twbr_rllib.mismatch.training import Trainer, smooth_l1_slope
from twbr_rllib.nets.networks import StackedMLP

MOST = 2500


def trained(targets_of, rows=5000):
    generator = torch.Generator().manual_seed(0)
    inputs, fresh = torch.randn(2, rows, 2, generator=generator)
    network = StackedMLP((2, 32, 32, 1), members=1, activation="silu").requires_grad_(False)
    network.initialise(generator)
    trainer = Trainer(network, smooth_l1_slope, 64, generator)
    shown = list(trainer.run_while_it_helps(torch.cat([inputs, targets_of(inputs, generator)], dim=1), 1e-2, MOST))
    assert shown[-1] == trainer.updates
    return trainer.updates, fresh, network(fresh)[0]


def test_training_ends_soon_once_only_noise_is_left_and_has_learned_the_rest():
    updates, inputs, outputs = trained(
        lambda x, generator: x[:, :1] + 0.3 * torch.randn(len(x), 1, generator=generator)
    )
    assert updates <= MOST / 2
    assert (outputs - inputs[:, :1]).abs().mean() < 0.05


def test_training_takes_all_its_updates_while_the_error_still_falls():
    assert trained(lambda x, _: (2 * x).sin().prod(dim=1, keepdim=True) * 2)[0] == MOST


@pytest.mark.parametrize("rows", [1, 9])
def test_too_few_rows_to_hold_any_out_get_all_the_updates(rows):
    assert trained(lambda x, _: x[:, :1], rows)[0] == MOST
