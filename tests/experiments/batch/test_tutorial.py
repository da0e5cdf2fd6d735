"""Follows docs/batch.md. Its robot is a shifted pendulum that knows only numpy, onnxruntime and CSV files."""

import re
import runpy
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd

from tests.experiments.batch.conftest import Desk
from tests.policies.test_tutorial import bare_python  # noqa: F401
from twbr_rllib.learning.deep import DeepLearner
from twbr_rllib.policies.files import load_policy
from twbr_rllib.records.learning import Losses, Overlap

PAGE = Path(__file__).parents[3] / "docs" / "batch.md"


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


def test_the_tutorial_certifies_a_better_policy_and_never_a_bad_one(twbr, bare_python, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    desk = Desk(twbr)
    certificate = follow(desk, bare_python)["twbr export rig --out deploy"]
    prior, robot = true_return(desk, "rig/rounds/1/prior-cloned.onnx"), runpy.run_path("robot.py")["run"]

    def another_round(log):
        robot(Path(desk.do("propose")["folder"]), log)
        return desk.do("record", log)

    for number in range(4, 11):  # the page's three rounds usually suffice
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
