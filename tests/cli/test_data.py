import json

import pytest

from tests.data.rows import assert_rows, flat, log, read
from twbr_rllib.data.loading import load_offline
from twbr_rllib.settings.grid import expand
from twbr_rllib.settings.sweep import load_sweep

SWEEP = """
env: Pendulum-v1
code: robot_task.py
data:
  paths: logs/*.csv
  columns: {observations: [q0, q1, q2], actions: u}
  reward: "robot_task:reward"
"""


@pytest.fixture
def data(twbr):
    def run(*arguments):
        status, output, errors = twbr("data", *arguments, "--json")
        assert status == 0, errors
        return json.loads(output)

    return run


@pytest.fixture
def robot(tmp_path):
    (tmp_path / "logs").mkdir()
    frame = log().rename(columns=lambda name: name.replace("obs_", "q")).rename(columns={"action": "u"})
    frame.drop(columns="reward").assign(u=frame.u * 2).to_csv(tmp_path / "logs" / "monday.csv")
    (tmp_path / "robot_task.py").write_text("print('hello')\ndef reward(now, action, then): return now[0] - then[0]")
    (tmp_path / "sweep.yaml").write_text(SWEEP)
    return tmp_path


@pytest.mark.parametrize("with_env", [False, True])
@pytest.mark.parametrize(
    ("name", "env", "counts", "returns", "clipped"),
    [
        ("imitation_pendulum", "Pendulum-v1", (11_200, 56), {"mean_return": -189.40}, None),
        (
            "cs285_halfcheetah_rollouts",
            "HalfCheetah-v5",
            (2000, 2),
            {"min_return": 4001.93, "max_return": 4067.67},
            "63.5%",
        ),
        ("cs285_hopper_rollouts", "Hopper-v5", (2000, 2), {"min_return": 3717.16, "max_return": 3717.87}, "69.45%"),
    ],
)
def test_public_files_give_their_published_figures(data, public_data, with_env, name, env, counts, returns, clipped):
    result = data("check", public_data / f"{name}.npz", *(["--env", env] if with_env else []))
    assert [result[key] for key in ("transitions", "episodes", "timeouts", "terminals")] == [*counts, counts[1], 0]
    assert {key: result[key] for key in returns} == pytest.approx(returns, abs=0.005)
    timeouts, *others = result["warnings"]
    assert "read as time-outs" in timeouts
    assert [clipped in warning for warning in others] == ([True] if clipped and with_env else [])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("lfs_pointer.npz", "Git LFS pointer"),
        ("cs285_hopper_expert.npz", "No actions were found"),
        ("sb3_sac_pendulum-v1.zip", "A trained model belongs under `priors`"),
    ],
)
def test_public_files_that_hold_no_data_are_refused(twbr, public_data, name, message):
    status, output, errors = twbr("data", "check", public_data / name)
    assert (status, output, message in errors) == (2, "", True)


def test_check_convert_and_a_sweep_get_the_same_repaired_rows(data, robot, cache_dir):
    checked = data("check", "--config", robot / "sweep.yaml")
    assert (checked["mean_return"], checked["terminals"]) == (pytest.approx(-13 / 8 / 3), 1)
    assert "it is clipped" in checked["warnings"][0]
    [cell] = expand(load_sweep(str(robot / "sweep.yaml")))
    dataset = load_offline(cell.settings, cache_dir)
    assert (dataset.hash, list(dataset.warnings)) == (checked["hash"], checked["warnings"])
    data("convert", robot / "out.parquet", "--config", robot / "sweep.yaml")
    assert data("check", robot / "out.parquet", "--env", "Pendulum-v1")["hash"] == checked["hash"]
    assert data("check", robot / "out.parquet", "--config", robot / "sweep.yaml")["hash"] == checked["hash"]


def test_converted_actions_are_not_scaled_twice(data, tmp_path):
    log().assign(action=log().action / 2).to_csv(tmp_path / "log.csv")
    data("convert", tmp_path / "log.csv", tmp_path / "out.parquet", "--env=Pendulum-v1", "data.normalised_actions=true")
    assert_rows(again := read(tmp_path / "out.parquet", normalised_actions=True))
    assert "not applied again" in again.warnings[0]


def test_a_setting_may_be_longer_than_any_files_name(data, tmp_path):
    names = [f"joint_position_{number}" for number in range(17)]
    (tmp_path / "log.csv").write_text(",".join([*names, "action", "reward"]) + ("\n" + ",".join("1" * 19)) * 2)
    listed = f"data.columns.observations=[{', '.join(names)}]"
    assert data("check", tmp_path / "log.csv", listed)["observation_size"] == 17


def test_options_do_what_the_sweep_file_does(data, robot, monkeypatch):
    monkeypatch.chdir(robot / "logs")
    options = ("--observations", "q0, q1,q2", "--actions", "u", "--code", "../robot_task.py", "--env", "Pendulum-v1")
    typed = data("check", "monday.csv", "data.reward=robot_task:reward", *options)
    assert typed["hash"] == data("check", "monday.csv", "--config", "../sweep.yaml")["hash"]


def test_convert_never_writes_over_its_input_or_unasked_over_anything(twbr, data, tmp_path):
    source, out = tmp_path / "log.parquet", tmp_path / "new" / "out.parquet"
    log().to_parquet(source)
    (tmp_path / "link.parquet").symlink_to(source)
    before = source.read_bytes()
    for same in (source, tmp_path / "link.parquet"):
        assert "would change the input" in twbr("data", "convert", source, same, "--overwrite")[2]
    assert data("convert", source, out)["hash"] == read(source).transitions.content_hash()
    assert_rows(read(out), flat())
    assert "--overwrite" in twbr("data", "convert", source, out)[2]
    assert "twbr did not write it" in twbr("data", "convert", out, source, "--overwrite")[2]
    assert twbr("data", "convert", source, out, "--overwrite")[0] == 0
    assert source.read_bytes() == before


def test_the_text_says_which_columns_were_read(twbr, robot):
    _, output, _ = twbr("data", "check", "--config", robot / "sweep.yaml")
    assert "q0, q1, q2" in output
    assert "3 (1 terminal, 2 timed out)" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check"], "No data is named"),
        (["check", "medium"], "is a recipe"),
        (["check", "logs"], "give a pattern"),
        (["check", "logs/*.npz"], "does not exist"),
        (["check", "logs/monday.csv", "data.colums.time=t"], "Did you mean `data.columns`"),
        (["check", "--config", "sweep.yaml", "data.reward=math:sqrt"], "must take (observation, action"),
        (["check", "--config", "sweep.yaml", "data.reward=numpy:clip"], "must return one number"),
        (["convert", "logs/monday.csv"], "the .parquet file to write"),
    ],
)
def test_bad_input_is_refused_with_its_cause(twbr, robot, monkeypatch, arguments, message):
    monkeypatch.chdir(robot)
    status, _, errors = twbr("data", *arguments)
    assert (status, message in errors) == (2, True), errors
