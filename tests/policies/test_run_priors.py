from dataclasses import replace

import numpy as np
import pytest
from stable_baselines3 import PPO, SAC, TD3

from tests.envs.toys import gaussian_policy
from tests.policies.test_onnx import PENDULUM, written
from tests.policies.test_priors import CART
from tests.policies.test_sb3 import ARM, saved
from twbr_rllib.errors import InputError
from twbr_rllib.policies.files import save_policy
from twbr_rllib.policies.onnx_file import onnx_of
from twbr_rllib.policies.priors import run_priors
from twbr_rllib.settings.resolve import resolve_run


def played(priors, system, deterministic, trained=None):
    settings = resolve_run({"env": "toy:make", "priors": priors, "gate.deterministic": deterministic})
    return run_priors(settings, system, trained or {})


def is_noisy(policy, system):
    state = np.zeros(system.observation_size, np.float32)
    return len({policy.start_episode(np.random.default_rng(seed))(state).tobytes() for seed in range(20)}) > 1


@pytest.mark.parametrize("deterministic", [True, False])
@pytest.mark.parametrize("noise", [None, 0.1])
def test_a_controller_has_only_the_noise_that_is_asked_for(noise, deterministic):
    priors = played({"mine": {"policy": "tests.envs.toys:five", "noise": noise}}, CART, deterministic)
    assert is_noisy(priors["mine"], CART) is (noise is not None)


@pytest.mark.parametrize(("algorithm", "has_noise"), [(SAC, True), (PPO, True), (TD3, False)])
def test_a_zip_keeps_its_own_noise_only_under_a_gate_with_noise(tmp_path, algorithm, has_noise):
    path = str(saved(tmp_path, algorithm)[1])
    for deterministic in (True, False):
        priors = played({"plain": {"path": path}, "stated": {"path": path, "noise": 0.2}}, ARM, deterministic)
        assert [is_noisy(prior, ARM) for prior in priors.values()] == [has_noise and not deterministic, True]


@pytest.mark.parametrize("has_noise", [True, False])
def test_our_file_and_an_onnx_model_play_as_they_are(tmp_path, has_noise):
    policy = replace(gaussian_policy(), deterministic=not has_noise)
    save_policy(policy, tmp_path / "ours")
    (tmp_path / "model").write_bytes(onnx_of(policy))
    priors = played({name: {"path": str(tmp_path / name)} for name in ("ours", "model")}, PENDULUM, deterministic=True)
    assert [is_noisy(prior, PENDULUM) for prior in priors.values()] == [has_noise] * 2


@pytest.mark.parametrize("deterministic", [True, False])
def test_a_trained_prior_follows_the_gate_and_is_left_out_until_it_is_trained(deterministic):
    trained = {"cloned": gaussian_policy(), "offline": gaussian_policy(1)}
    priors = played({"cloned": None}, PENDULUM, deterministic, trained)
    assert {name: is_noisy(prior, PENDULUM) for name, prior in priors.items()} == {"cloned": not deterministic}
    assert played({"cloned": None}, PENDULUM, deterministic) == {}


def test_a_run_refuses_a_model_that_can_never_reach_the_systems_range(tmp_path):
    path = str(written(tmp_path, "(float[N, 1] x) => (float[N, 1] y) { y = Tanh(x) }"))
    heater = replace(PENDULUM, observation_size=1, action_low=(20.0,), action_high=(80.0,))
    with pytest.raises(InputError, match=r"`mine` .* every action is clipped\. Add `normalised_actions: true`"):
        played({"mine": {"path": path}}, heater, True)
    [scaled] = played({"mine": {"path": path, "normalised_actions": True}}, heater, True).values()
    assert scaled.start_episode(np.random.default_rng(0))(np.zeros(1, np.float32)).tolist() == [50]
