import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.analysis.sweeps import add_cell, gate_row, identity, progress_row, study_of
from twbr_analysis import load_tables
from twbr_analysis.curves import mean_curve
from twbr_rllib.errors import InputError
from twbr_rllib.records.manifest import write_manifest
from twbr_rllib.records.rows import Status
from twbr_rllib.records.tables import RunRows, read_table

archive = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "archive_results.py"))["archive"]


@pytest.fixture
def results(tmp_path):
    random = np.random.default_rng(0)
    for sweep, method, status in [("a", "twbr", Status.FINISHED), ("b", "naive", Status.FAILED)]:
        rows = [
            progress_row(steps, steps // 700, regime="I" if steps < 4321 else "II", td_drift=random.random())
            for steps in range(20, 8001, 20)
        ]
        history = RunRows(rows, [gate_row(700, "pass")])
        add_cell(tmp_path / "results" / sweep, method, [1, 2], sweep=sweep, status=status, history=history)
    write_manifest(tmp_path / "results" / "c", "c", [identity("rlpd")])
    return tmp_path / "results"


def test_an_archive_gives_the_same_tables_and_curves_from_a_tenth_of_the_rows(results, tmp_path):
    archive([results], tmp_path / "archive")
    whole, archived = load_tables(results), load_tables(tmp_path / "archive")
    for name, table in whole.items():
        pd.testing.assert_frame_equal(archived[name], table)
    studies = study_of(results), study_of(tmp_path / "archive")
    for column in ("deployed_return", "td_drift"):
        bands = [mean_curve(list(study.curves[column].values()), column, 8000) for study in studies]
        np.testing.assert_array_equal(bands[0].upper, bands[1].upper)
    assert len(read_table(tmp_path / "archive" / "a", "progress")) < 80


def test_an_archive_keeps_the_account_and_which_policy_an_unaudited_run_ended_with(tmp_path):
    states = [(100, "a", 9.0, 0), (200, "a", -1.0, 0), (300, "b", -1.0, 1), (400, "b", 4.0, 1)]
    rows = [progress_row(steps, 0, deployed_hash=name, balance=b, failures=f) for steps, name, b, f in states]
    summary = {"returns_from": "budget", "allowance": 9.0, "answer": "better_so_far", "episodes_needed": 4}
    history = RunRows(rows, [gate_row(300, "pass", policy_hash="b", mean=7.0)])
    add_cell(tmp_path / "plant", "twbr", [1], history=history, summary=summary, run_id="r1")
    archive([tmp_path / "plant"], tmp_path / "archive")
    curves, tables = study_of(tmp_path / "archive").curves, load_tables(tmp_path / "archive")
    assert [list(curves[name]["r1"].values) for name in ("balance", "failures")] == [[9, -1, -1, 4], [0, 0, 1, 1]]
    assert list(tables["observed"]["gate_mean"]) == [7]
    assert list(tables["statements"]["command"]) == ["twbr certify ORIGINAL_FOLDER r1"]


def test_an_archive_replaces_an_archive_and_never_results(results, tmp_path):
    assert archive([results], tmp_path / "archive") == archive([results], tmp_path / "archive")
    for source in (results, tmp_path / "archive"):
        with pytest.raises(InputError, match="must not replace"):
            archive([source], results)
    assert len(read_table(results / "a", "progress")) == 800


def test_folders_of_one_name_are_refused_before_anything_is_written(results, tmp_path):
    add_cell(tmp_path / "a", "twbr", [1])
    with pytest.raises(InputError, match="Two folders are named a"):
        archive([results, tmp_path / "a"], tmp_path / "archive")
    assert not (tmp_path / "archive").exists()
