import numpy as np
import pytest

from tests.envs.toys import gaussian_policy
from tests.policies.foreign import Draws, normal
from tests.policies.test_priors import scripted
from twbr_rllib.policies.files import load_policy, save_policy
from twbr_rllib.policies.modes import with_noise_scaled


def test_a_scale_multiplies_the_noise_before_the_tanh_and_survives_a_file(tmp_path):
    policy, states, draws = gaussian_policy(), normal(50, 3), normal(50, 1, seed=1)
    save_policy(with_noise_scaled(policy, 0.25), tmp_path / "quiet")
    quiet = load_policy(tmp_path / "quiet")
    assert quiet.act(states, Draws([draws])) == pytest.approx(policy.act(states, Draws([draws / 4])), abs=1e-5)
    assert not np.allclose(quiet.act(states, Draws([draws])), policy.act(states, Draws([draws])))
    assert quiet.hash != policy.hash == with_noise_scaled(policy, 1).hash


def test_a_scale_leaves_a_controller_as_it_is():
    assert with_noise_scaled(controller := scripted("five", 0.2), 0.5) is controller
