"""A pandas DataFrame in memory."""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from twbr_rllib.data.limits import require_size
from twbr_rllib.data.tables.arrow import ArrowTable, is_text
from twbr_rllib.data.tables.text import TextTable
from twbr_rllib.errors import InputError


class FrameTable(ArrowTable):
    """The named levels of its index are columns too. A column is converted only when it is asked for."""

    def __init__(self, frame: pd.DataFrame) -> None:
        require_size("It", (len(frame),))
        if frame.empty:
            raise InputError("It has no rows. Record the data again.")
        if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
            frame = frame.rename_axis("timestamp")
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        frame = frame.reset_index(levels) if levels else frame
        self._columns = [one for label, column in frame.items() for one in _by_key(_name(label), column)]
        self.rows = len(frame)
        self.names = [name for name, _ in self._columns]

    def batches(self, name: str) -> Iterator[pa.Array]:
        column = self._columns[self.names.index(name)][1]
        try:
            is_mixed = column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed")
            # Arrow would read a stray `True` among numbers as 1.
            values = pa.array(column.astype("string") if is_mixed and bool in set(map(type, column)) else column)
        except (pa.ArrowInvalid, pa.ArrowTypeError):  # numbers among words, which are then read as a file's cells are
            values = pa.array(column.astype("string"))
        values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        yield values.dictionary_decode() if isinstance(values, pa.DictionaryArray) else values

    def numbers(self, name: str, dtype: DTypeLike) -> NDArray:
        [values] = self.batches(name)
        if not is_text(values.type):
            return super().numbers(name, dtype)
        text = TextTable([name], {name: pa.chunked_array([values.cast(pa.string())])}, None, delimiter="")
        text.require_one_decimal_mark([name])
        return text.numbers(name, dtype)


def _by_key(name: str, column: pd.Series) -> Iterator[tuple[str, pd.Series]]:
    """A column of dicts gives a column for each key, as in `obs.speed`."""
    if not isinstance(first := column.iloc[0], dict):
        yield name, column
        return
    for key in sorted(first, key=str):
        yield from _by_key(f"{name}.{key}", column.str.get(key))


def _name(label: object) -> str:
    return "_".join(str(part) for part in label if part != "") if isinstance(label, tuple) else str(label)
