import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.diagnose.cart import COLUMNS, SMALL_MODEL, log
from twbr_rllib.data.frames import read_frame
from twbr_rllib.diagnose import diagnosis
from twbr_rllib.settings.resolve import resolve_run

OLD, NEW = log(0, episodes=40), log(1)


def test_weights_line_up_with_a_log_that_repairs_changed(diagnose):
    old = log(0, episodes=12)
    old.loc[150, "reward"] = old.loc[420, "speed"] = np.nan
    old.loc[99, ["push", "reward"]] = np.nan  # a row that only closes its episode
    path = diagnose(old, NEW)["files"]["weights"]
    weights = pd.read_parquet(path)
    assert weights["row"].tolist() == list(range(1200))
    assert (weights["first_observation"] - old["position"]).abs().max() < 1e-6
    dropped = weights[weights["status"] == "dropped"]
    assert set(dropped["row"]) == {150, 419, 420, *range(99, 1200, 100)}
    assert not dropped["weight"].any()
    assert (weights["relabelled_reward"] - old["reward"]).abs().median() < 0.02
    assert pq.read_schema(path).metadata[b"format_version"] == b"1"


def test_weights_line_up_with_robots_that_take_turns(diagnose):
    old = log(0, episodes=12).iloc[np.arange(1200).reshape(12, 100).T.ravel()].reset_index(drop=True)
    weights = pd.read_parquet(diagnose(old, NEW)["files"]["weights"])
    assert (weights["first_observation"] - old["position"]).abs().max() < 1e-6
    assert weights.index[weights["status"] == "dropped"].tolist() == list(range(1188, 1200))


def test_logs_in_memory_give_a_diagnosis_to_print_and_save(tmp_path, monkeypatch):
    monkeypatch.setattr("twbr_rllib.diagnose.folder.draw", lambda found: [])
    columns = {"observations": ["position", "speed", "level"], "actions": "push"}
    old, new = (read_frame(rows, columns=columns).transitions for rows in (OLD, log(3, motor=0.5)))
    settings = resolve_run({"env": "", "mismatch": {"hidden": [32, 32], "pretrain_updates": 1500}})
    found = diagnosis.diagnose(old, new, settings, observations=["x", "v", "h"])
    assert str(found).startswith("The dynamics have shifted.")
    assert "The effect of `actions[0]` on `v` is 0.50 times what it was" in str(found)
    assert found.summary()["dimensions"][0]["name"] == "v"
    assert len(pd.read_parquet(found.save(tmp_path / "out")["weights"])) == len(old)


def test_several_files_are_read_as_a_sweep_file_says(twbr, tmp_path, diagnose):
    for name, rows in {"old_a": OLD[:1500], "old_b": OLD[1500:], "new": NEW}.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "sweep.yaml").write_text(
        "data: {paths: [new.csv], columns: {observations: [position, speed, level], actions: [push]}}\n"
        "mismatch: {hidden: [32, 32], pretrain_updates: 1500}\nreplay: {threshold: 0.000001}"
    )
    options = ("--config", tmp_path / "sweep.yaml", "--out", tmp_path, "--json")
    status, out, err = twbr("diagnose", tmp_path / "old_*.csv", tmp_path / "new.csv", *options)
    assert status == 0, err
    assert json.loads(out)["admit_rate"] == 0
    episode = pd.read_parquet(tmp_path / "episodes.parquet").iloc[16]
    assert (episode["file"], episode["first_row"], episode["rows"]) == (str(tmp_path / "old_b.csv"), 100, 99)


def test_the_page_opens_with_its_conclusion_and_keeps_names_as_text(attempt, tmp_path):
    name = "<b>$speed_{$"
    old, new = (rows.rename(columns={"speed": name}) for rows in (OLD, log(3, motor=0.5)))
    assert attempt(old, new, columns=("--observations", f"position,{name},level", "--actions", "push"))[0] == 0
    page = (tmp_path / "out" / "diagnosis.html").read_text()
    assert page.partition("<body>")[2].strip().startswith("<h1>The dynamics have shifted.")
    assert page.count("<img") == page.count('src="data:image/png') == 5
    assert "&lt;b&gt;$speed_{$" in page
    assert "<b>" not in page


def test_an_earlier_diagnosis_is_replaced_and_another_file_is_not(attempt, diagnose, tmp_path):
    diagnose(OLD, NEW)
    diagnose(OLD, NEW)
    NEW.to_parquet(theirs := tmp_path / "out" / "episodes.parquet")
    status, _, err = attempt(OLD, NEW)
    assert (status, "--overwrite" in err) == (2, True)
    assert pd.read_parquet(theirs).equals(NEW)


def test_an_input_is_never_overwritten(twbr, tmp_path):
    OLD.to_parquet(path := tmp_path / "weights.parquet")
    status, _, err = twbr("diagnose", path, path, *COLUMNS, *SMALL_MODEL, "--out", tmp_path, "--overwrite")
    assert (status, "would change the input" in err) == (2, True)


def named(rows, *names):
    return rows.rename(columns=dict(zip(["position", "speed", "level", "push"], [*names, "action"], strict=True)))


@pytest.mark.parametrize(
    ("online", "arguments", "message"),
    [
        (named(NEW[:50], "obs_x", "obs_v", "obs_h"), (), "has 49 usable rows"),
        (named(NEW, "obs_v", "obs_x", "obs_h"), (), "obs_v, obs_x, obs_h in the online data"),
        (named(NEW, "obs_x", "obs_v", "other"), (), "3 numbers in the offline data, but 2"),
        (named(NEW, "obs_x", "obs_v", "obs_h"), ("third.csv",), "quote a pattern"),
        (named(NEW, "obs_x", "obs_v", "obs_h"), ("budget=5",), "no effect on this command"),
    ],
)
def test_logs_that_cannot_be_compared_are_refused(attempt, online, arguments, message):
    status, out, err = attempt(named(OLD, "obs_x", "obs_v", "obs_h"), online, *arguments, columns=())
    assert (status, out) == (2, "")
    assert message in err


def test_another_sample_time_is_pointed_out(diagnose):
    old, new = (rows.assign(time=step * np.arange(len(rows))) for rows, step in ((OLD, 0.01), (NEW, 0.02)))
    assert any("0.01 offline, but 0.02 online" in warning for warning in diagnose(old, new)["warnings"])


def test_it_imports_no_ray():
    code = "import sys, twbr_rllib.diagnose.diagnosis; sys.exit('ray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
