"""Arrow columns, as parquet files hold them."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import DTypeLike, NDArray

from twbr_rllib.data.blocks import BLOCK_ROWS
from twbr_rllib.data.limits import require_size
from twbr_rllib.data.tables.table import Table
from twbr_rllib.errors import InputError

PARQUET_START = b"PAR1"
_NUMERIC = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_null)


class ArrowTable(Table):
    rows: int

    @abstractmethod
    def batches(self, name: str) -> Iterator[pa.Array]: ...

    def numbers(self, name: str, dtype: DTypeLike) -> NDArray:
        column, done = np.empty((0, 0), dtype), 0
        for batch in self.batches(name):
            values = vectors_of(batch, name)
            if not done:
                require_size(f"`{name}`", (self.rows, values.shape[1]))
                column = np.empty((self.rows, values.shape[1]), dtype)
            _require_one_width(name, [column.shape[1], values.shape[1]])
            column[done : done + len(values)] = values
            done += len(values)
        return column

    def labels(self, name: str) -> NDArray:
        texts = pa.chunked_array([batch.cast(pa.large_string()) for batch in self.batches(name)])
        return pc.index_in(texts, texts.unique(), skip_nulls=True).to_numpy()

    def times(self, name: str) -> NDArray[np.float64]:
        kind = next(self.batches(name)).type
        if is_text(kind):
            return seconds_of(pa.chunked_array(self.batches(name)), name)
        if not (pa.types.is_timestamp(kind) or pa.types.is_duration(kind)):
            return super().times(name)
        stamps = pa.chunked_array(self.batches(name)).to_numpy()
        return (stamps - stamps[0]) / np.timedelta64(1, "s")


class ParquetTable(ArrowTable):
    """Files with the same columns, one after another."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self.schema = pq.read_schema(paths[0])
        self.names = self.schema.names
        self.rows = sum(pq.read_metadata(path).num_rows for path in paths)
        require_size("It", (self.rows,))
        if not self.rows:
            raise InputError("It has no rows. Record the data again.")

    def batches(self, name: str) -> Iterator[pa.Array]:
        for path in self._paths:
            with pq.ParquetFile(path, page_checksum_verification=True, buffer_size=1 << 20, pre_buffer=False) as file:
                for batch in file.iter_batches(BLOCK_ROWS, columns=[name], use_threads=False):
                    yield batch[name]


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def seconds_of(texts: pa.ChunkedArray, name: str) -> NDArray[np.float64]:
    """ISO dates with times, or times of day, as seconds from the earliest."""
    import pandas as pd

    column = texts.to_pandas()
    dated = column.where(~column.str.match(r"\d\d?:\d\d"), "2000-01-01 " + column)
    stamps = pd.to_datetime(dated, format="ISO8601", utc=True, errors="coerce")
    if (wrong := column[stamps.isna() & column.notna()]).size:
        raise InputError(
            f"`{name}` holds `{wrong.iloc[0][:40]}`. Times must be numbers, or be written as 2024-01-31 12:00:00.25."
        )
    return (stamps - stamps.min()).dt.total_seconds().to_numpy(copy=True)


def vectors_of(column: pa.Array, name: str) -> NDArray:
    """Shape [N, width], where plain numbers have width 1, and the fields of a struct are joined in name order."""
    column, rows = getattr(column, "storage", column), len(column)
    if pa.types.is_struct(column.type):
        return np.hstack([vectors_of(column.field(key), name) for key in sorted(field.name for field in column.type)])
    present = None
    if hasattr(column, "value_lengths"):
        present = column.is_valid().to_numpy(zero_copy_only=False)
        _require_one_width(name, column.value_lengths().drop_null().unique().to_pylist())
        column = column.flatten()
    if not any(is_kind(column.type) for is_kind in _NUMERIC):
        raise InputError(f"`{name}` holds {column.type}. It must hold numbers, or flat lists of them.")
    values = (column if pa.types.is_floating(column.type) else column.cast(pa.float64(), safe=False)).to_numpy(False)
    if present is None or present.all():
        return values.reshape(rows, -1)
    padded = np.full((rows, len(values) // present.sum()), np.nan)
    padded[present] = values.reshape(present.sum(), -1)
    return padded


def _require_one_width(name: str, widths: list[int]) -> None:
    if len(set(widths)) != 1 or not widths[0]:
        raise InputError(f"The rows of `{name}` have lengths {widths[:5]}. Give all the same length.")
