"""Our own format: one row a step, with its origin in the file's metadata."""

import json
from dataclasses import asdict, fields
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import DTypeLike, NDArray

from twbr_rllib.data.recording import Origin, Recording
from twbr_rllib.errors import InputError
from twbr_rllib.records.files import replacing
from twbr_rllib.records.transitions import Transitions

NAME = "parquet as `twbr collect` writes it, with observations, actions, rewards, next_observations and both end flags"
FORMAT_VERSION = 1
HEADER_KEY = b"twbr_dataset"
VECTORS = ("observations", "actions", "next_observations")
SCALARS = {"rewards": np.float32, "terminations": np.bool_, "truncations": np.bool_}
STATE = ("qpos", "qvel")


def write(rows: Transitions, origin: Origin, path: Path) -> None:
    columns = rows.columns()
    if (states := columns.pop("simulator_states", None)) is not None:
        columns |= zip(STATE, np.hsplit(states, [origin.position_count or 0]), strict=True)
    header = json.dumps({"format_version": FORMAT_VERSION, "origin": asdict(origin)})
    table = pa.table({name: _to_arrow(column) for name, column in columns.items()}, metadata={HEADER_KEY: header})
    with replacing(path) as draft:
        pq.write_table(table, draft, use_dictionary=False, row_group_size=65536, write_page_checksum=True)


def recognises(path: Path, start: bytes) -> bool:
    """By its columns, so that a file that has been through pandas, and lost its header, is still read."""
    if not start.startswith(b"PAR1"):
        return False
    schema = pq.read_schema(path)
    return HEADER_KEY in (schema.metadata or {}) or {*VECTORS, *SCALARS} <= set(schema.names)


def read(path: Path) -> Recording:
    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        origin = _origin(file.schema_arrow.metadata or {}, path)
        if not file.metadata.num_rows:
            raise InputError(f"{path} has no rows. Record it again.")
        columns = {name: _vectors(file, name, np.float32, path) for name in VECTORS}
        columns |= {name: _scalars(file, name, dtype, path) for name, dtype in SCALARS.items()}
        if set(STATE) <= set(file.schema_arrow.names):
            columns["simulator_states"] = np.hstack([_vectors(file, name, np.float64, path) for name in STATE])
    return Recording(Transitions(**columns), origin)


def _to_arrow(column: NDArray) -> pa.Array:
    return pa.array(column) if column.ndim == 1 else pa.FixedSizeListArray.from_arrays(column.ravel(), column.shape[1])


def _origin(metadata: dict[bytes, bytes], path: Path) -> Origin | None:
    if HEADER_KEY not in metadata:
        return None
    header = json.loads(metadata[HEADER_KEY])
    if header["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} has dataset format {header['format_version']}, from a later release. Upgrade twbr.")
    return Origin(**{field.name: header["origin"][field.name] for field in fields(Origin)})


def _scalars(file: pq.ParquetFile, name: str, dtype: DTypeLike, path: Path) -> NDArray:
    column = _vectors(file, name, np.float32, path)
    if column.shape[1] != 1 or (dtype is np.bool_ and not np.isin(column, (0, 1)).all()):
        raise InputError(f"`{name}` in {path} must hold one {np.dtype(dtype).name} in every row.")
    return column[:, 0].astype(dtype, copy=False)


def _vectors(file: pq.ParquetFile, name: str, dtype: DTypeLike, path: Path) -> NDArray:
    """Shape [N, width], where a column of plain numbers has width 1. A missing number becomes NaN."""
    if name not in file.schema_arrow.names:
        raise InputError(f"{path} has no `{name}` column. Record it again, or put the column back.")
    column, width = file.read([name])[name].combine_chunks(), 1
    if hasattr(column, "value_lengths"):
        widths = column.value_lengths().unique().to_pylist()
        if len(widths) > 1 or not widths[0]:
            raise InputError(f"The rows of `{name}` in {path} have lengths {widths[:5]}. Give all the same length.")
        column, width = column.flatten(), widths[0]
    if not any(is_kind(column.type) for is_kind in (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean)):
        raise InputError(f"`{name}` in {path} holds {column.type}. It must hold numbers, or flat lists of them.")
    return column.to_numpy(zero_copy_only=False).astype(dtype, copy=False).reshape(-1, width)
