from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save

from tests.envs.toys import gaussian_policy
from twbr_rllib.errors import InputError
from twbr_rllib.policies.files import load_policy, save_policy


@pytest.mark.parametrize("deterministic", [False, True])
def test_save_then_load_changes_nothing(tmp_path, deterministic):
    policy = replace(gaussian_policy(), deterministic=deterministic)
    save_policy(policy, tmp_path / "policy.safetensors")
    loaded = load_policy(tmp_path / "policy.safetensors")
    actions = [each.act(np.eye(3, dtype=np.float32), np.random.default_rng(0)) for each in (policy, loaded)]
    np.testing.assert_allclose(*actions, atol=1e-6)
    assert loaded.hash == policy.hash


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: b"", "is empty"),
        (lambda content: content[:-20], "is truncated"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "is damaged"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda content: content.replace(b"layers", b"lay3rs"), "not a policy file"),
        (lambda content: save({"weight": np.zeros(2)}), "not a deep policy that twbr wrote"),
        (lambda content: content.replace(b'version\\": 1', b'version\\": 3'), "later release"),
    ],
)
def test_a_bad_policy_file_is_named(tmp_path, spoil, message):
    path = tmp_path / "policy.safetensors"
    save_policy(gaussian_policy(), path)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        load_policy(path)
