"""A parquet table with a row a step. Our own has fixed columns, and its origin in the file's metadata."""

import json
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from twbr_rllib.data.recording import Origin, Recording
from twbr_rllib.data.tables.arrow import PARQUET_START, ParquetTable
from twbr_rllib.data.tables.table import read_table
from twbr_rllib.records.files import check_format_version, write_atomically
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.data import ColumnSettings, DataSettings

NAME = "parquet"
IS_GENERAL = True
FORMAT_VERSION = 1
HEADER_KEY = b"twbr_dataset"
COLUMNS = ("observations", "actions", "rewards", "next_observations", "terminations", "truncations")
STATE = ("qpos", "qvel")


def write(rows: Transitions, origin: Origin | None, path: Path) -> None:
    """Simulator states are written only with the origin that explains them."""
    columns = rows.columns()
    if (states := columns.pop("simulator_states", None)) is not None and origin is not None:
        columns |= zip(STATE, np.hsplit(states, [origin.position_count or 0]), strict=True)
    header = json.dumps({"format_version": FORMAT_VERSION, "origin": origin and asdict(origin)})
    table = pa.table({name: _to_arrow(column) for name, column in columns.items()}, metadata={HEADER_KEY: header})
    fill = partial(pq.write_table, table, use_dictionary=False, row_group_size=65536, write_page_checksum=True)
    write_atomically(path, fill)


def recognises(path: Path, start: bytes) -> bool:
    return start.startswith(PARQUET_START)


def is_ours(path: Path) -> bool:
    try:
        return HEADER_KEY in (pq.read_schema(path).metadata or {})
    except (pa.ArrowInvalid, OSError):
        return False


def read(path: Path, settings: DataSettings) -> Recording:
    table = ParquetTable([path])
    header = (table.schema.metadata or {}).get(HEADER_KEY)
    origin = _origin(json.loads(header)) if header else None
    has_our_columns = set(COLUMNS) <= set(table.names)
    recording = read_table(table, ColumnSettings() if header and has_our_columns else settings.columns)
    if has_our_columns and set(STATE) <= set(table.names):
        states = np.hstack([table.numbers(name, np.float64) for name in STATE])
        unread = [name for name in recording.columns.get("unread", []) if name not in STATE]
        columns = {role: names for role, names in {**recording.columns, "unread": unread}.items() if names}
        rows = replace(recording.transitions, simulator_states=states[recording.places])
        recording = replace(recording, transitions=rows, columns=columns)
    recording = replace(recording, is_ours=bool(header) and has_our_columns)
    if origin is None:
        return recording
    recorded_with = {"environment": origin.env, **origin.versions}
    return replace(recording, origin=origin, recorded_with=recorded_with, marks_timeouts=True)


def _to_arrow(column: NDArray) -> pa.Array:
    return pa.array(column) if column.ndim == 1 else pa.FixedSizeListArray.from_arrays(column.ravel(), column.shape[1])


def _origin(header: dict) -> Origin | None:
    check_format_version("It", header["format_version"], FORMAT_VERSION)  # `read_recording` names the file
    return header["origin"] and Origin(**{field.name: header["origin"][field.name] for field in fields(Origin)})
