"""Follows docs/tutorial.md and docs/python.md as they are written."""

import json
import re
import runpy
import shlex
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_the_tutorial_ends_with_a_certified_correction_that_runs_alone(twbr, bare_python, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = []
    for language, block in blocks("tutorial.md"):
        if name := re.match(r"# (\S+)\n", block):
            Path(name[1]).write_text(block)
        for program, *arguments in map(shlex.split, block.splitlines() if language == "sh" else []):
            if program == "python":
                runpy.run_module(arguments[1], run_name="__main__")
                continue
            status, output, errors = twbr(*arguments, "--json")
            assert status == 0, errors
            results.append(json.loads(output))

    *_, run, certificate, pid, corrected = results
    assert (run["answer"], run["failures"], certificate["standing"]) == ("certified", 0, "passed")
    assert corrected["mean_return"] > 0.7 * pid["mean_return"]  # both are negative
    script = "from deploy.example import corrected; print(corrected(lambda _: 50)([74.0, 82.0, 115.0])[0])"
    assert 50 < float(bare_python("-c", script).stdout) <= 75  # more steam for cool milk, within the valve's limit


@pytest.mark.slow
def test_the_same_job_from_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(blocks("python.md")[0][1], names)
    assert (names["result"].answer, Path("deploy/correction.onnx").exists()) == ("certified", True)
