import errno
import os
import shutil
from dataclasses import asdict

import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.analysis.sweeps import gate_row, identity, progress_row
from twbr_rllib.errors import InputError
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.rows import EpisodeRow, RunSummary, Status
from twbr_rllib.records.tables import SCHEMAS, RunRows, read_table, set_status, write_run

EPISODE = EpisodeRow(
    steps=200,
    purpose=Purpose.GATE,
    policy_hash="a",
    seed=2**63 - 1,
    episode_return=-1.5,
    length=200,
    cost=0.5,
    counted_return=-1.5,
    balance=2.0,
    takeovers=3,
)
HISTORY = RunRows([progress_row(200, -1.5)], [gate_row(200, "pass")], [EPISODE])


def start(folder, run_id):
    write_run(folder, identity(run_id=run_id, shift_kind=None), Status.RUNNING, RunSummary(), RunRows())


def finish(folder, run_id):
    summary = RunSummary(final_return=-1.5, floor_violated=True)
    write_run(folder, identity(run_id=run_id), Status.FINISHED, summary, HISTORY)


def rewrite(path, change):
    pq.write_table(change(pq.ParquetFile(path).read()), path)


def test_rows_come_back_as_they_were_written(tmp_path):
    finish(tmp_path, "a")
    finish(tmp_path, "b")
    assert read_table(tmp_path, "episodes", "b").to_dict("records") == [{"run_id": "b"} | asdict(EPISODE)]
    assert list(read_table(tmp_path, "gates")["verdict"]) == ["pass", "pass"]


def test_pandas_opens_tables_whose_first_part_is_empty_or_all_null(tmp_path):
    start(tmp_path, "a")
    assert [len(pd.read_parquet(tmp_path / f"{name}.parquet")) for name in SCHEMAS] == [1, 0, 0, 0]
    finish(tmp_path, "b")
    for name in SCHEMAS:
        pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / f"{name}.parquet"), read_table(tmp_path, name))
    runs = pd.read_parquet(tmp_path / "runs.parquet").set_index("run_id")[["shift_kind", "final_return"]]
    assert runs.loc["a"].isna().all()
    assert list(runs.loc["b"]) == ["actuator", -1.5]
    assert pd.read_parquet(tmp_path / "progress.parquet")["td_drift"].dtype == float


def test_a_second_write_replaces_the_runs_rows(tmp_path):
    start(tmp_path, "a")
    finish(tmp_path, "a")
    finish(tmp_path, "a")
    assert [len(read_table(tmp_path, name)) for name in SCHEMAS] == [1, 1, 1, 1]
    assert list(read_table(tmp_path, "runs")["status"]) == ["finished"]


def test_readers_see_the_old_part_during_a_write_and_after_it_fails(tmp_path, monkeypatch):
    finish(tmp_path, "a")
    seen = []

    def write_half(descriptor):
        os.ftruncate(descriptor, 4)
        seen.extend([len(pd.read_parquet(tmp_path / "episodes.parquet")), len(read_table(tmp_path, "episodes"))])
        raise OSError(errno.ENOSPC, "")

    monkeypatch.setattr(os, "fsync", write_half)
    with pytest.raises(InputError, match="the disk is full"):
        start(tmp_path, "a")
    assert seen == [1, 1]
    assert [len(read_table(tmp_path, name)) for name in SCHEMAS] == [1, 1, 1, 1]


@pytest.mark.parametrize("merged", ["episodes.parquet", "episodes.parquet/all.parquet"])
def test_parts_that_were_merged_into_one_file_are_read(tmp_path, merged):
    finish(tmp_path, "a")
    finish(tmp_path, "b")
    whole = pq.read_table(tmp_path / "episodes.parquet")
    shutil.rmtree(tmp_path / "episodes.parquet")
    (tmp_path / merged).parent.mkdir(exist_ok=True)
    pq.write_table(whole, tmp_path / merged)
    assert list(read_table(tmp_path, "episodes")["run_id"]) == ["a", "b"]
    assert list(read_table(tmp_path, "episodes", "b")["run_id"]) == ["b"]


def test_marking_a_run_keeps_what_it_measured(tmp_path):
    finish(tmp_path, "a")
    set_status(tmp_path, "a", Status.FAILED, "killed")
    [run] = read_table(tmp_path, "runs").to_dict("records")
    assert (run["status"], run["error"], run["final_return"]) == ("failed", "killed", -1.5)
    assert len(read_table(tmp_path, "progress")) == 1


def test_every_part_carries_its_format_version(tmp_path):
    start(tmp_path, "a")
    assert [pq.read_schema(part).metadata[b"format_version"] for part in tmp_path.glob("*/a.parquet")] == [b"1"] * 4


@pytest.mark.parametrize(("metadata", "named"), [({"format_version": "2"}, "2"), (None, "none")])
def test_another_format_version_is_refused(tmp_path, metadata, named):
    start(tmp_path, "a")
    rewrite(tmp_path / "runs.parquet" / "a.parquet", lambda part: part.replace_schema_metadata(metadata))
    with pytest.raises(InputError, match=f"format version {named}"):
        read_table(tmp_path, "runs")


def test_a_column_that_an_older_part_lacks_is_null(tmp_path):
    finish(tmp_path, "a")
    finish(tmp_path, "b")
    rewrite(tmp_path / "runs.parquet" / "a.parquet", lambda part: part.drop_columns("final_return"))
    assert list(read_table(tmp_path, "runs")["final_return"].isna()) == [True, False]


@pytest.mark.parametrize("kept", [0, 100])
def test_a_cut_off_part_is_named(tmp_path, kept):
    start(tmp_path, "a")
    part = tmp_path / "runs.parquet" / "a.parquet"
    part.write_bytes(part.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"a\.parquet is not a readable parquet file"):
        read_table(tmp_path, "runs")
