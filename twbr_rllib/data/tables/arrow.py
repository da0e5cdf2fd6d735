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
from twbr_rllib.data.tables.columns import Table
from twbr_rllib.errors import InputError

PARQUET_START = b"PAR1"
_NUMERIC = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal, pa.types.is_null)


class ArrowTable(Table):
    rows: int

    @abstractmethod
    def batches(self, name: str) -> Iterator[pa.Array]: ...

    def kind(self, name: str) -> pa.DataType:
        return next(self.batches(name)).type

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

    def may_be_mark(self, name: str) -> bool:
        return self.names.count(name) == 1 and (is_text(kind := self.kind(name)) or _is_numeric(kind))

    def holds_vectors(self, name: str) -> bool:
        kind = getattr(self.kind(name), "storage_type", self.kind(name))
        return _is_numeric(getattr(kind, "value_type", kind))

    def texts(self, name: str) -> pa.ChunkedArray | None:
        kind = self.kind(name)
        is_written = is_text(kind) or pa.types.is_date(kind) or pa.types.is_time(kind)
        return pa.chunked_array(self.batches(name)).cast(pa.string()) if is_written else None

    def times(self, name: str) -> NDArray[np.float64]:
        if not pa.types.is_temporal(self.kind(name)):
            return super().times(name)
        stamps = pa.chunked_array(self.batches(name)).to_numpy()
        return (stamps - stamps[np.isnat(stamps).argmin()]) / np.timedelta64(1, "s")


class ParquetTable(ArrowTable):
    """Files with the same columns, one after another. The fields of a struct are columns too, as in `obs.speed`."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self.schema = pq.read_schema(paths[0])
        leaves = [leaf for field in self.schema for leaf in _leaves(field.type, (field.name,))]
        self.names = [".".join(keys) for keys, _ in leaves]
        self._leaves = dict(zip(self.names, leaves, strict=True))
        self.rows = sum(pq.read_metadata(path).num_rows for path in paths)
        require_size("It", (self.rows,))
        if not self.rows:
            raise InputError("It has no rows. Record the data again.")

    def kind(self, name: str) -> pa.DataType:
        kind = self._leaves[name][1]
        return kind.value_type if pa.types.is_dictionary(kind) else kind

    def batches(self, name: str) -> Iterator[pa.Array]:
        outer, *keys = self._leaves[name][0]
        for path in self._paths:
            with pq.ParquetFile(path, page_checksum_verification=True, buffer_size=1 << 20, pre_buffer=False) as file:
                if outer not in file.schema_arrow.names:
                    raise InputError(f"{path.name} has no column `{outer}`, which {self._paths[0].name} has.")
                for batch in file.iter_batches(BLOCK_ROWS, columns=[name], use_threads=False):
                    column = pc.struct_field(batch[outer], keys) if keys else batch[outer]
                    yield column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column


def _leaves(kind: pa.DataType, keys: tuple[str, ...]) -> list[tuple[tuple[str, ...], pa.DataType]]:
    """In name order, which is that of a Gymnasium Dict unless it was given another."""
    if not pa.types.is_struct(kind):
        return [(keys, kind)]
    fields = sorted(kind, key=lambda field: field.name)
    return [leaf for field in fields for leaf in _leaves(field.type, (*keys, field.name))]


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _is_numeric(kind: pa.DataType) -> bool:
    return any(is_kind(kind) for is_kind in _NUMERIC)


def vectors_of(column: pa.Array, name: str) -> NDArray:
    """Shape [N, width], where plain numbers have width 1."""
    column, rows = getattr(column, "storage", column), len(column)
    present = None
    if hasattr(column, "value_lengths"):
        present = column.is_valid().to_numpy(zero_copy_only=False)
        _require_one_width(name, column.value_lengths().drop_null().unique().to_pylist())
        column = column.flatten()
    if not _is_numeric(column.type):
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
