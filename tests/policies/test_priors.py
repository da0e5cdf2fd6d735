import pickle

import numpy as np
import pytest

from tests.envs.toys import gaussian_policy
from twbr_rllib.errors import InputError
from twbr_rllib.policies.files import save_policy
from twbr_rllib.policies.priors import load_prior
from twbr_rllib.records.messages import System
from twbr_rllib.settings.task import PriorSettings

CART = System(1, (0.0,), (10.0,), 4)


def scripted(name, noise):
    return load_prior(PriorSettings(policy=f"tests.envs.toys:{name}", noise=noise), CART)


def actions(policy, count):
    act = policy.start_episode(np.random.default_rng(0))
    return np.concatenate([act(np.zeros(1, np.float32)) for _ in range(count)])


def test_noise_is_a_share_of_half_the_range_and_stays_inside_it():
    mild, wild = actions(scripted("five", 0.1), 1000), actions(scripted("five", 3), 100)
    assert (mild.mean(), mild.std()) == pytest.approx((5, 0.5), abs=0.05)
    assert (wild.min(), wild.max()) == (0, 10)


def test_a_controller_with_memory_starts_each_episode_afresh():
    policy = scripted("Counter", 0)
    assert actions(policy, 3).tolist() == actions(policy, 3).tolist() == [1, 2, 3]


def test_the_hash_survives_pickling_and_follows_the_noise():
    assert pickle.loads(pickle.dumps(scripted("two", 0.1))).hash == scripted("two", 0.1).hash != scripted("two", 0).hash


@pytest.mark.parametrize(("name", "message"), [("pair", "returned 2 numbers"), ("reads_too_far", "cannot act on")])
def test_a_controller_for_another_system_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        scripted(name, 0)


@pytest.mark.parametrize(("observations", "message"), [(3, "maps 3 observations"), (1, r"acts from \[-2")])
def test_a_file_for_another_system_is_refused(tmp_path, observations, message):
    save_policy(gaussian_policy(observations=observations), tmp_path / "policy")
    with pytest.raises(InputError, match=message):
        load_prior(PriorSettings(path=str(tmp_path / "policy")), CART)
