"""Follows docs/batch.md. Its robot is a shifted pendulum that knows only numpy, onnxruntime and CSV files."""

import re
import runpy
import shlex
import shutil
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pandas as pd

from tests.batch.conftest import Desk
from twbr_rllib.learning.deep import DeepLearner
from twbr_rllib.policies.files import load_policy
from twbr_rllib.records.messages import Losses, Overlap

PAGE = Path(__file__).parents[2] / "docs" / "batch.md"


def follow(desk, python):
    """A block that starts with a file's name is saved, and each `sh` line is run. Gives each command's result."""
    results = {}
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL):
        if name := re.match(r"# (\S+)\n", block):
            Path(name[1]).write_text(block)
        for line in block.splitlines() if language == "sh" else []:
            program, *arguments = shlex.split(line)
            if program == "python":
                assert (done := python(*arguments)).returncode == 0, done.stderr
            else:
                results[line] = desk.json(*arguments)
    return results


def true_return(desk, policy):
    """By Gymnasium's pendulum with its motor reversed, which the robot's is a copy of."""
    return desk.json("evaluate", policy, "--env", "Pendulum-v1", "--shift", "actuator=1")


def mirrored(policy):
    """It pushes the other way."""
    weights, biases = policy.weights[-1].copy(), policy.biases[-1].copy()
    weights[:, 0] *= -1
    biases[0] *= -1
    return replace(policy, weights=(*policy.weights[:-1], weights), biases=(*policy.biases[:-1], biases))


def test_the_tutorial_s_robot_stops_a_candidate_at_its_first_failure(tmp_path, capsys, monkeypatch):
    source = re.search(r"^# robot\.py\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)[1]
    (tmp_path / "robot.py").write_text(source)
    robot, folder = runpy.run_path(str(tmp_path / "robot.py"))["run"], tmp_path / "2"
    idle = SimpleNamespace(run=lambda *arguments: [[[0.0]]])
    monkeypatch.setattr(robot.__globals__["onnxruntime"], "InferenceSession", lambda path: idle)
    folder.mkdir()
    # A pendulum's return lies between -3300 and 0, so episode 1 cannot fail and episode 2 must.
    lines = ["1,c,,gate,-4000,,1", "2,c,,gate,1,,1", "3,c,,trial,-4000,,1", "4,p,,collect,,,"]
    header = "episode,policy,noise,purpose,stop_below,stop_above_cost,stop_after"
    (folder / "plan.csv").write_text("\n".join([header, *lines]))
    robot(folder, tmp_path / "log.csv")
    assert pd.read_csv(tmp_path / "log.csv").episode.unique().tolist() == [1, 2, 4]
    assert "--close" in capsys.readouterr().out


def test_the_tutorial_certifies_a_better_policy_and_never_a_bad_one(twbr, bare_python, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    desk = Desk(twbr)
    certificate = follow(desk, bare_python)["twbr export rig --out deploy"]
    prior, robot = true_return(desk, "rig/rounds/1/prior-cloned.onnx"), runpy.run_path("robot.py")["run"]

    def another_round(log):
        folder = Path(desk.do("propose")["folder"])
        with redirect_stdout(None):  # it says when it stops a candidate
            robot(folder, log)
        return desk.do("record", log, "--close")

    for number in range(5, 11):  # the page's four rounds usually suffice
        if certificate["standing"] == "passed" and certificate["lower"] > prior["upper"]:
            break
        another_round(f"day{number}.csv")
        certificate = desk.json("export", "rig", "--out", "deploy", "--overwrite")
    assert (certificate["standing"], certificate["certified"]) == ("passed", True)
    assert prior["upper"] < min(true_return(desk, "deploy/policy.onnx")["lower"], certificate["lower"])

    # The first prior is about as bad as a policy can be, so the bad candidate meets the tuned one, in a new folder.
    bad = replace(mirrored(load_policy("deploy/policy.safetensors")), deterministic=False)
    monkeypatch.setattr(DeepLearner, "candidate", lambda self: bad)
    monkeypatch.setattr(DeepLearner, "learn", lambda *arguments: Losses())
    monkeypatch.setattr(DeepLearner, "reweigh", lambda *arguments: Overlap(0.0))
    shutil.move("rig", "first-rig")
    settings = Path("rig.yaml").read_text()
    Path("rig.yaml").write_text(settings.replace("cloned: {}", "tuned: {path: deploy/policy.safetensors}"))
    desk.json("batch", "init", "rig.yaml", "--out", "rig")
    results = [another_round(f"bad{number}.csv") for number in range(1, 5)]
    assert [result["verdict"] for result in results[:2]] == [None, "harmful"]
    assert {result["answer"] for result in results} == {"keep_controller"}
    assert set(pd.read_parquet("rig/gates.parquet").policy_hash) == {replace(bad, deterministic=True).hash}
    assert pd.read_parquet("rig/runs.parquet").lowest_balance.item() >= 0
    assert desk.json("export", "rig", "--out", "unchanged")["prior"] == "tuned"
