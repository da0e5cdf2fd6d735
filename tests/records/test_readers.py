"""pandas, DuckDB and Polars see the same rows, whenever a writer is stopped."""

import os
import shutil

import duckdb
import pandas as pd
import polars as pl
import pytest

from tests.records.test_tables import finish
from twbr_rllib.records.folder import ResultsFolder
from twbr_rllib.records.storage import Location
from twbr_rllib.records.tables import SCHEMAS, read_table
from twbr_rllib.sweep.locks import driving


def counts(folder):
    """Of all tables, by every reader."""
    found = set()
    for name in SCHEMAS:
        table = folder / f"{name}.parquet"
        found |= {len(read_table(folder, name)), len(pd.read_parquet(table))}
        found |= {len(pl.read_parquet(source)) for source in (table, table / "*.parquet")}
        found |= {len(duckdb.read_parquet(f"{table}/{pattern}").fetchall()) for pattern in ("*", "*.parquet")}
    return found


def test_no_reader_sees_a_part_that_is_being_replaced(tmp_path, monkeypatch):
    finish(tmp_path, "a")
    seen = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: seen.append(counts(tmp_path)))
    finish(tmp_path, "a")
    assert seen == [{1}] * len(SCHEMAS)


@pytest.mark.parametrize("release", ["this", "earlier"])
def test_no_reader_sees_a_run_whose_move_was_cut_short_until_it_is_completed(tmp_path, monkeypatch, twbr, release):
    folder, move = ResultsFolder(tmp_path), Location.move
    finish(tmp_path, "a")
    finish(tmp_path / "superseded", "b")

    def move_and_die(file, to):
        move(file, to)
        raise KeyboardInterrupt

    monkeypatch.setattr(Location, "move", move_and_die)
    with pytest.raises(KeyboardInterrupt):
        folder.move_runs(["a"], to=folder.superseded)
    assert counts(tmp_path / "superseded") == {1}
    monkeypatch.undo()
    if release == "earlier":
        (tmp_path / "superseded/.a.parquet.draft").rename(tmp_path / "superseded/runs.parquet/.a.parquet")
    twbr("status", tmp_path)
    assert (counts(tmp_path / "superseded"), list(tmp_path.glob("*.parquet/*"))) == ({2}, [])


@pytest.mark.parametrize("command", ["status", "any that writes"])
def test_the_drafts_that_an_earlier_release_left_are_removed(tmp_path, twbr, command):
    finish(tmp_path, "a")
    with driving(ResultsFolder(tmp_path)):
        shutil.copy(tmp_path / "gates.parquet/a.parquet", tmp_path / f"gates.parquet/.{'0' * 32}-a.parquet")
        twbr("status", tmp_path)
        assert counts(tmp_path) == {1, 2}  # its writer may still be at work
    if command == "status":
        twbr("status", tmp_path)
    else:
        with driving(ResultsFolder(tmp_path)):
            pass
    assert counts(tmp_path) == {1}
