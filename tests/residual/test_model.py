"""The learned dynamics, on systems whose equations are known."""

import numpy as np
import pytest
import torch

from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.residual.dynamics import Dynamics, Features
from twbr_rllib.residual.model import Accuracy
from twbr_rllib.residual.rows import LoopRows


def generator():
    return torch.Generator().manual_seed(0)


def rows_of(step, count=1500, reach=1.0, seed=0):
    """One long episode of three observations, with random actions."""
    rng, state, rows = np.random.default_rng(seed), np.array([0.0, 0.0, 1.0]), []
    for action in rng.uniform(-reach, reach, count):
        rows.append([*state, action, *(state := step(state, action, rng)), 0, 1])
    return PackedRows(torch.tensor(rows, dtype=torch.float32), 3)


def fitted(new, old=None):
    return Dynamics.fit(Features.draw(4, generator()), old, new)


def trust(rows):
    zeros = torch.zeros(len(rows), 1)
    loop = LoopRows(rows, zeros, zeros, zeros[:, :0], zeros, zeros[:, 0])
    return Accuracy.measure(Features.draw(4, generator()), None, loop, generator()).trust


def tank(gain):
    """Two lags, and a load that jumps between -1 and 1."""

    def step(state, action, rng):
        first, second, load = state
        after = [0.8 * first + gain * action + 0.2 * load, 0.9 * second + 0.1 * first]
        return np.array([*rng.normal(after, 0.01), rng.choice([-1.0, 1.0]) if rng.random() < 0.1 else load])

    return step


def effect_of_action(dynamics, coefficients=None):
    still = torch.zeros(1 if coefficients is None else len(coefficients), 1, 3)
    more, less = (dynamics.step(still, torch.full((len(still), 1, 1), each), coefficients) for each in (0.5, -0.5))
    return (more - less)[:, 0, 0]


def test_a_few_new_rows_overrule_the_old_gain():
    dynamics = fitted(rows_of(tank(0.25), 100, seed=1), old=rows_of(tank(0.5)))
    assert effect_of_action(dynamics).item() == pytest.approx(0.25, abs=0.02)


def test_the_doubt_is_large_about_actions_that_were_never_tried():
    timid, bold = (fitted(rows_of(tank(0.5), 200, reach=reach)) for reach in (0.001, 1.0))
    doubts = [effect_of_action(each, each.draw(64, generator())).std() for each in (timid, bold)]
    assert doubts[0] > 20 * doubts[1]


def test_a_load_that_jumps_is_drawn_as_it_was_logged_and_costs_no_trust():
    rows = rows_of(tank(0.5))
    dynamics, high = fitted(rows), torch.tensor([0.0, 0.0, 1.0]).expand(2, 2000, 3)
    loads = dynamics.sample(high, torch.zeros(2, 2000, 1), dynamics.draw(2, generator()), generator())[..., 2]
    assert set(loads.unique().tolist()) == {-1, 1}
    assert (loads < 0).float().mean() == pytest.approx(0.05, abs=0.02)
    assert trust(rows) == 1


def test_a_wrapped_angle_is_no_disturbance_and_a_model_that_misses_it_is_not_trusted():
    def spin(state, action, rng):
        angle, speed, _ = state
        speed = 0.9 * speed + 0.02 + 0.02 * action
        return np.array([(angle + speed + np.pi) % (2 * np.pi) - np.pi, speed, 1.0])

    rows = rows_of(spin)
    assert not fitted(rows).disturbances.is_random[0]
    assert trust(rows) == 0


@pytest.mark.parametrize(("rows", "plants"), [((7,), ()), ((2, 60), ()), ((3, 50), (3,)), ((50,), (3,))])
def test_the_features_times_coefficients_are_their_plain_product(rows, plants):
    torch.manual_seed(0)
    features, inputs = Features.draw(4, torch.default_generator), torch.randn(*rows, 4)
    coefficients = torch.randn(*plants, 2, features(inputs).shape[-1]).mT
    torch.testing.assert_close(features.times(inputs, coefficients), features(inputs) @ coefficients, rtol=0, atol=1e-4)
