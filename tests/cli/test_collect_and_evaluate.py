import json
import statistics

import mujoco
import pytest

from tests.envs.toys import gaussian_policy
from twbr_rllib.data.formats import read_recording
from twbr_rllib.policies.files import save_policy

CART = ("--env", "tests.envs.toys:cart")
PENDULUM = ("--env", "Pendulum-v1")


def result(twbr, *arguments):
    status, output, errors = twbr(*arguments, "--json")
    assert status == 0, errors
    return json.loads(output)


def test_collect_writes_the_rows_that_it_reports_with_their_origin(twbr, tmp_path):
    out = tmp_path / "new" / "rows.parquet"
    arguments = ("collect", *PENDULUM, "--shift", "mass=0.5", "--policy", "random", "--steps", 250, "--out", out)
    report, recording = result(twbr, *arguments), read_recording(out)
    assert (report["transitions"], report["episodes"], len(recording.transitions)) == (250, 2, 250)
    assert (recording.origin.env, recording.origin.shift["level"]) == ("Pendulum-v1", 0.5)
    assert recording.origin.versions["mujoco"] == mujoco.__version__
    assert result(twbr, *arguments, "--overwrite")["hash"] == report["hash"] == recording.transitions.content_hash()
    assert result(twbr, *arguments, "--overwrite", "--seed", 1)["hash"] != report["hash"]


@pytest.mark.parametrize(
    ("out", "extra", "message"),
    [
        ("old.parquet", [], "--overwrite"),
        ("policy.parquet", ["--overwrite"], "would change the input"),
        ("rows.csv", [], ".parquet file"),
        ("old.parquet/rows.parquet", [], "Cannot write"),
        ("rows.parquet", ["--steps", 10**9], "limited to 50,000,000"),
    ],
)
def test_collect_loses_no_file(twbr, tmp_path, monkeypatch, out, extra, message):
    monkeypatch.chdir(tmp_path)
    save_policy(gaussian_policy(), "policy.parquet")
    (tmp_path / "old.parquet").write_text("precious")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, _, errors = twbr("collect", *PENDULUM, "--policy", "policy.parquet", "--steps", 5, "--out", out, *extra)
    assert (status, message in errors) == (2, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_evaluate_gives_the_two_sided_t_interval(twbr):
    report = result(twbr, "evaluate", "random", *CART, "--episodes", 5)
    mean, half_width = statistics.mean(report["returns"]), 2.776445 * statistics.stdev(report["returns"]) / 5**0.5
    assert [report[key] for key in ("lower", "mean_return", "upper")] == pytest.approx(
        [mean - half_width, mean, mean + half_width]
    )
    assert "approximate" in twbr("evaluate", "random", *CART)[1]


def test_evaluate_runs_the_users_own_file(twbr, tmp_path):
    (tmp_path / "steady.py").write_text("def act(observation):\n    return 3")
    options = ("--code", tmp_path / "steady.py", "--env-config", "{wall: 9}", "--deterministic", "--episodes", 3)
    report = result(twbr, "evaluate", "steady:act", *CART, *options)
    assert (report["returns"], report["failures"], report["action_mode"]) == ([3 + 6 + 9] * 3, 3, "deterministic")


def test_a_controller_is_evaluated_as_it_is_and_recorded_with_noise(twbr, tmp_path):
    controller, out = "tests.envs.toys:five", tmp_path / "rows.parquet"
    modes = [result(twbr, "evaluate", controller, *CART, *flag)["action_mode"] for flag in ([], ["--noise", 0.1])]
    assert modes == ["deterministic", "stochastic"]
    for flag, spread in (([], 0.5), (["--deterministic"], 0)):  # a tenth of half the range from 0 to 10
        result(twbr, "collect", *CART, "--policy", controller, "--steps", 1000, "--out", out, "--overwrite", *flag)
        assert read_recording(out).transitions.actions.std() == pytest.approx(spread, abs=0.05)


def test_deterministic_takes_the_noise_from_a_policy_file(twbr, tmp_path):
    save_policy(gaussian_policy(observations=1, low=0, high=10), tmp_path / "policy")
    noisy, steady = (result(twbr, "evaluate", tmp_path / "policy", *CART, *flag) for flag in ([], ["--deterministic"]))
    assert (len(set(noisy["returns"])), len(set(steady["returns"]))) == (20, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["random", "--env", "Pendulm-v1"], "Did you mean `Pendulum-v1`"),
        (["random", *PENDULUM, "--shift", "mas=1"], "Did you mean `mass`"),
        (["random", *PENDULUM, "--shift", "mass=1.5"], "less than or equal to 1"),
        (["random", *PENDULUM, "--shift", "mass=0,5"], "valid number"),
        (["random", *PENDULUM, "--shift", "mass"], "KIND=LEVEL"),
        (["random", *PENDULUM, "--shift", "mass=1", "--shift", "length=1"], "--shift once"),
        (["random", *PENDULUM, "--deterministic"], "no deterministic mode"),
        (["random", *PENDULUM, "--noise", 0.2], "takes no --noise"),
        (["exprt", *PENDULUM], "Did you mean `expert`"),
        (["ours_absent:act", *PENDULUM], "--code"),
    ],
)
def test_bad_input_exits_with_its_cause(twbr, arguments, message):
    status, output, errors = twbr("evaluate", *arguments)
    assert (status, output) == (2, "")
    assert message in errors
