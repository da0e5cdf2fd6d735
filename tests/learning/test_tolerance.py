import pytest
import torch

from tests.learning.toy import toy_networks
from twbr_rllib.learning.tolerance import tolerated_mismatch
from twbr_rllib.nets.networks import StackedMLP
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.settings.learning import LearnerSettings


def tolerance(*, reward=1.0, slope=2.0, online_rows=10, direction=(1.0, 0.0)):
    """Q is `slope` times the first state. The unseen row stays at 0, so its TD error is its scaled reward."""
    networks = toy_networks()
    networks.critics = StackedMLP((4, 1), members=2, activation="relu")
    networks.critics.layers()[0][0][:, 0] = slope
    unseen = PackedRows(torch.tensor([[0, 0, 0, 0, 0, 0, reward, 1]]), 2)
    offline = PackedRows(torch.tensor([[0, 0, 0, 0, step, step, 0, 1] for step in (-3.0, 3.0)]), 2)
    settings = LearnerSettings(discount=0.5, reward_scale=0.1)
    return tolerated_mismatch(networks, settings, unseen, online_rows, offline, torch.tensor([direction] * 2))


def test_it_is_the_mismatch_that_moves_a_target_by_the_td_error():
    """A mismatch of 1, all in the first of two states, moves it by 3√2, and the target by ½ · 2 · 3√2."""
    assert tolerance() == pytest.approx(0.1 / (3 * 2**0.5), rel=1e-4)


def test_it_halves_with_four_times_the_online_rows():
    assert tolerance(online_rows=40_000) == pytest.approx(tolerance(online_rows=10_000) / 2)


def test_a_shift_that_the_value_hardly_feels_is_tolerated_more():
    assert tolerance(direction=(0.1, 1.0)) == pytest.approx(101**0.5 * tolerance(), rel=1e-3)


def test_critics_that_feel_no_shift_cannot_tell():
    assert tolerance(slope=0) is None
