import pandas as pd
import pytest

from tests.data.rows import TARGET, assert_rows, flat, log, read
from twbr_rllib.data.frames import read_frame
from twbr_rllib.errors import InputError

AS_HELD = {
    "plain": log(),
    "filtered and relabelled": log().set_axis(range(100, 84, -1)),
    "indexed by episode and time": log().set_index(["episode", "time"]),
    "indexed by date": log()
    .drop(columns="time")
    .set_axis(pd.DatetimeIndex(pd.to_datetime(log().time.values, unit="s"))),
    "nullable and categorical": log().convert_dtypes().astype({"episode": "category"}),
    "all text": log().astype("string"),
    "words among numbers": log().astype(object).fillna("n/a"),
    "vectors in cells": pd.DataFrame({name: list(column) for name, column in flat().items()}),
    "with objects that are not read": log().assign(info=object()),
}


@pytest.mark.parametrize("way", AS_HELD)
def test_a_frame_as_people_hold_it_gives_the_clean_rows(way):
    assert_rows(read_frame(AS_HELD[way], TARGET))


def test_a_frame_gets_the_repairs_of_its_csv_and_is_not_changed(tmp_path):
    frame = log().rename(columns={"action": "u"}).assign(u=lambda rows: rows.u * 2).drop(index=2)
    frame.to_csv(tmp_path / "DataFrame")
    before = frame.copy()
    held, saved = (
        read_frame(frame, TARGET, columns={"actions": "u"}),
        read(tmp_path / "DataFrame", columns={"actions": "u"}),
    )
    assert (held.transitions.content_hash(), held.warnings) == (saved.transitions.content_hash(), saved.warnings)
    assert len(held.warnings) == 2
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("frame", "message"),
    [(log()[:0], "no rows"), (log().astype(object).replace(-0.375, "err"), "`obs_0` is `err` in row 1")],
)
def test_a_bad_frame_is_refused_with_its_cause(frame, message):
    with pytest.raises(InputError, match=f"DataFrame: .*{message}"):
        read_frame(frame)
