import json

import pytest

from twbr_rllib.policies.files import load_policy

TINY = ("pretrain.cloning_updates=3", "pretrain.offline_updates=3")


@pytest.fixture
def pretrain(twbr, tmp_path):
    return lambda *arguments: twbr("pretrain", *arguments, *TINY, "--out", tmp_path / "priors", "--json")


def test_both_priors_can_be_evaluated_and_are_replaced_only_on_request(pretrain, twbr, cache_dir):
    arguments = ("medium", "--env", "Pendulum-v1", "data.rows=200")
    estimators = set(cache_dir.glob("estimators/*"))
    result = json.loads(pretrain(*arguments)[1])
    assert (result["transitions"], list(result["policies"])) == (200, ["offline", "cloned"])
    assert set(cache_dir.glob("estimators/*")) == estimators
    for policy in result["policies"].values():
        _, output, _ = twbr("evaluate", policy["path"], "--env", "Pendulum-v1", "--episodes", 2, "--json")
        assert json.loads(output)["policy_hash"] == policy["hash"]
    assert "--overwrite" in pretrain(*arguments)[2]
    reseeded = json.loads(pretrain(*arguments, "pretrain.seed=1", "--overwrite")[1])["policies"]["cloned"]
    assert load_policy(reseeded["path"]).hash == reseeded["hash"] != result["policies"]["cloned"]["hash"]


def test_priors_are_trained_on_the_sweep_files_history(pretrain, tmp_path):
    (tmp_path / "sweep.yaml").write_text("env: Pendulum-v1\ndata: {recipe: medium, rows: 200}\nhistory: 2")
    policies = json.loads(pretrain("--config", tmp_path / "sweep.yaml")[1])["policies"]
    assert len(load_policy(policies["cloned"]["path"]).observation_mean) == 3 + 1 + 3


def test_a_sweep_file_gives_the_system_and_the_datas_warnings_are_printed(pretrain, tmp_path, public_data):
    (tmp_path / "sweep.yaml").write_text("env: Pendulum-v1\ndata: {recipe: expert, rows: 50}\nbudget: 1000")
    status, output, errors = pretrain(public_data / "imitation_pendulum.npz", "--config", tmp_path / "sweep.yaml")
    assert (status, json.loads(output)["transitions"]) == (0, 11_200)
    assert "Warning: imitation_pendulum.npz: 56 of 56 episodes" in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["medium"], "Give --env"),
        (["meduim", "--env", "Pendulum-v1"], "Did you mean `medium`"),
        (["medium", "--env", "Pendulum-v1", "pretrain.sead=1"], "Did you mean `pretrain.seed`"),
        (["medium", "--env", "Pendulum-v1", "seed=1"], "no effect on this command"),
    ],
)
def test_bad_input_is_refused_before_training(pretrain, arguments, message):
    status, _, errors = pretrain(*arguments)
    assert (status, message in errors) == (2, True)
