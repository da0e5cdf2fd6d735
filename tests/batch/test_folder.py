"""The folder outlasts faults, moves and the loss of what it was made from."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from tests.batch.cart import play, write
from tests.batch.conftest import calls_certified
from tests.batch.write_golden import GOLDEN, GOLDEN_V1
from twbr_rllib.batch.folder import BatchFolder
from twbr_rllib.batch.ledger import FORMAT_VERSION


class Killed(BaseException):
    pass


def die(*arguments):
    raise Killed


def test_a_command_that_is_killed_before_its_commit_changes_nothing(desk, plan, monkeypatch):
    log, before = write("day2.csv", map(play, plan)), desk.do("status")
    with monkeypatch.context() as patch:
        patch.setattr(BatchFolder, "flush", die)
        patch.setattr(shutil, "rmtree", lambda *arguments, **options: None)  # a killed process tidies nothing
        with pytest.raises(Killed):
            desk.do("record", log)
    assert Path("rig/.draft/state/run.twbr").exists()
    assert desk.do("status") == before
    assert desk.do("record", log)["verdict"] == "pass"


def test_a_commit_that_was_cut_short_is_finished_before_an_export(desk, monkeypatch):
    assert desk.round()["verdict"] == "pass"
    moved, replace = [], Path.replace

    def dying_replace(source, target):
        if ".committed" in source.parts:
            moved.append(source)
        return die() if len(moved) == 3 else replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", dying_replace)
        with pytest.raises(Killed):
            desk.do("amend", 2, "--reason", "wrong robot")
    assert desk.json("export", "rig", "--out", "deploy")["prior"] == "cloned"
    assert not Path("rig/.committed").exists()


def test_a_second_command_is_turned_away_while_one_is_working(desk):
    with FileLock("rig/.lock"):
        assert "Another command is working on rig" in desk.refusal("propose")
        assert desk.do("status")["open_round"] is None


def test_a_moved_folder_goes_on_exactly_without_its_data_code_or_cache(blank, tmp_path, monkeypatch):
    Path("cart_task.py").write_text("def reward(observation, action, following):\n    return -abs(observation[0])\n")
    blank.init("code=cart_task.py", "data.reward=cart_task:reward", "replay.weight=hard", "mismatch.min_rows=100")
    blank.round()
    shutil.copytree("rig", tmp_path / "elsewhere" / "rig")
    stayed = [blank.round()["gate"], blank.round()["gate"]]
    for name in ("old.csv", "cart.yaml", "cart_task.py"):
        Path(name).unlink()
    shutil.rmtree("rig")
    monkeypatch.setenv("TWBR_CACHE_DIR", str(tmp_path / "no-cache"))
    monkeypatch.chdir("elsewhere")
    monkeypatch.delitem(sys.modules, "cart_task")
    assert [blank.round()["gate"], blank.round()["gate"]] == stayed
    assert not (tmp_path / "no-cache").exists()


@pytest.mark.parametrize("name", ["run.twbr", "offline.safetensors", "networks.safetensors"])
def test_a_damaged_or_missing_file_is_named(desk, name):
    path = Path("rig/state", name)
    path.write_bytes(path.read_bytes()[:-9])
    assert f"Cannot read {path}" in desk.refusal("propose")
    path.unlink()
    assert f"Cannot read {path}" in desk.refusal("propose")


def test_a_ledger_that_is_damaged_later_or_absent_is_named(desk):
    ledger = Path("rig/batch.json")
    ledger.write_text(json.dumps(json.loads(ledger.read_text()) | {"format_version": FORMAT_VERSION + 1}))
    assert "from a later release" in desk.refusal("status")
    ledger.write_text("{")
    assert "is damaged" in desk.refusal("propose")
    ledger.unlink()
    assert "Give the folder that `twbr batch init` wrote" in desk.refusal("record", "day1.csv")


def test_the_report_opens_the_folder_also_after_a_spoiled_round_and_a_withdrawal(desk):
    desk.round()
    desk.do("record", write("a.csv", map(play, desk.propose()[:2])), "--close")
    desk.do("amend", 2, "--reason", "<b>wrong</b> robot")
    assert desk.twbr("report", "rig")[0] == 0
    assert list(Path("rig").rglob("report.html"))


def test_a_ledger_of_version_1_gets_the_new_defaults_and_calls_its_passes_approximate(blank):
    shutil.copytree(GOLDEN_V1, "rig")
    ledger = BatchFolder(Path("rig")).ledger()
    gate, watch = ledger.settings.gate, ledger.settings.watch
    assert (gate.wave, gate.deterministic, gate.trials, watch.enabled) == (1, True, True, True)
    assert (gate.count, gate.share, gate.bound) == (20, 0.5, None)
    assert (ledger.format_version, ledger.standing.certified) == (FORMAT_VERSION, False)
    assert ledger.priors == json.loads(Path("rig/batch.json").read_text())["priors"]
    status = blank.do("status")
    assert (status["missing"], status["answer"] in ("better_so_far", "keep_controller")) == (list(range(28, 33)), True)
    assert "pass, approximate" in blank.say("status")
    assert not calls_certified(json.dumps(status), blank.say("status"), blank.say("propose"))


def test_a_folder_of_version_1_ends_its_open_round_by_student_s_t_and_goes_on_with_the_guarantee(blank):
    shutil.copytree(GOLDEN_V1, "rig")
    result = blank.do("record", write("a.csv", map(play, blank.propose()[3:])))
    gate = result["gate"]
    assert (gate["bound"], gate["guaranteed"], gate["episodes"], result["certified"]) == ("student", False, 4, False)
    assert json.loads(Path("rig/batch.json").read_text())["format_version"] == FORMAT_VERSION
    results = [blank.round() for _ in range(4)]  # its epsilon is so wide that a gate needs several rounds
    assert next(each["gate"] for each in results if each["certified"])["bound"] == "betting"
    assert results[-1]["delta_spent"] <= 0.05
    assert blank.do("amend", 1, "--reason", "wrong robot")["deployed"] == "e52e58d85162c7ef"


def test_a_folder_of_this_version_goes_on(blank):
    """If this fails, what a folder holds has changed. Once it has been released, that needs a migration."""
    shutil.copytree(GOLDEN, "rig")
    assert len(blank.do("status")["missing"]) == 5
    result = blank.do("record", write("a.csv", map(play, blank.propose()[3:])))
    assert (result["verdict"], result["certified"]) == ("pass", True)
    assert len(blank.do("amend", 1, "--reason", "wrong robot")["lapsed"]) == 2
    assert blank.round()["verdict"] == "pass"


def test_no_batch_command_imports_ray():
    modules = ", ".join(f"twbr_rllib.batch.{name}" for name in ("recording", "status"))
    heavy = ", ".join(f"twbr_rllib.batch.{name}" for name in ("creation", "proposal", "closing", "amendment"))
    script = f"import sys, {modules}; print('torch' in sys.modules); import {heavy}; print('ray' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "False"]
