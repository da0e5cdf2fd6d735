"""Follows docs/whole-policy.md: a block that starts with a file's name is saved, and each `sh` line is run."""

import json
import re
import shlex
from pathlib import Path

import numpy as np

from tests.policies.foreign import actions, normal
from twbr_rllib.policies.files import load_policy

PAGE = Path(__file__).parents[2] / "docs" / "whole-policy.md"


def test_the_tutorial_ends_with_a_certified_policy_that_runs_alone(
    twbr, bare_python, public_data, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name in re.findall(r"^\| `(\S+)` \|", PAGE.read_text(), re.MULTILINE):
        Path(name).symlink_to(public_data / name)
    results = []
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL):
        if name := re.match(r"# (\S+)\n", block):
            Path(name[1]).write_text(block)
        for program, *arguments in map(shlex.split, block.splitlines() if language == "sh" else []):
            if program == "python":
                assert bare_python(*arguments).returncode == 0
                continue
            status, output, errors = twbr(*arguments, "--json")
            assert status == 0, errors
            results.append(json.loads(output))

    check, nominal, shifted, run, certificate, exported = results
    assert (check["timeouts"], check["terminals"]) == (56, 0)
    assert shifted["upper"] < min(nominal["lower"], exported["lower"])
    assert run["distillation_error"] < 0.1
    assert (run["answer"], run["steps_audit"]) == ("certified", 0)
    assert (certificate["standing"], certificate["action_mode"]) == ("passed", "deterministic")
    assert certificate["floor"] < certificate["lower"] < exported["mean_return"]

    np.save("states.npy", states := normal(200, 3))
    script = "import robot, numpy; print([robot.act(state).tolist() for state in numpy.load('states.npy')])"
    on_the_robot = json.loads(bare_python("-c", script).stdout)
    np.testing.assert_allclose(on_the_robot, actions(load_policy(run["policy"]), states), atol=1e-5, rtol=0)
