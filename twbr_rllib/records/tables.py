"""The four result tables. Each is a folder with one parquet part a run, which `pandas.read_parquet` opens whole."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args, get_type_hints

import pyarrow as pa
import pyarrow.parquet as pq

from twbr_rllib.errors import InputError
from twbr_rllib.records.files import replacing
from twbr_rllib.records.rows import EpisodeRow, GateRow, ProgressRow, RunIdentity, RunSummary, Status

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1

TableName = Literal["runs", "progress", "gates", "episodes"]

_ARROW_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


@dataclass
class History:
    """Everything that one run has recorded so far."""

    progress: list[ProgressRow] = field(default_factory=list)
    gates: list[GateRow] = field(default_factory=list)
    episodes: list[EpisodeRow] = field(default_factory=list)


def _schema(*row_types: type, **extra: type) -> pa.Schema:
    hints: dict[str, Any] = {"run_id": str}
    for row_type in row_types:
        hints |= get_type_hints(row_type)
    columns = {name: _arrow_type(hint) for name, hint in (hints | extra).items()}
    return pa.schema(columns, metadata={"format_version": str(FORMAT_VERSION)})


def _arrow_type(hint: Any) -> pa.DataType:
    required = (get_args(hint) or (hint,))[0]
    return next(arrow for python, arrow in _ARROW_TYPES.items() if issubclass(required, python))


SCHEMAS: dict[TableName, pa.Schema] = {
    "runs": _schema(RunIdentity, RunSummary, status=str, error=str),
    "progress": _schema(ProgressRow),
    "gates": _schema(GateRow),
    "episodes": _schema(EpisodeRow),
}


def write_run(
    folder: Path, identity: RunIdentity, status: Status, summary: RunSummary, history: History, error: str | None = None
) -> None:
    """Replace one run's part of each table. The runs table comes last, so a `finished` run has all its rows."""
    run_id = identity.run_id
    _write_part(folder, "episodes", run_id, [vars(row) for row in history.episodes])
    _write_part(folder, "gates", run_id, [vars(row) for row in history.gates])
    _write_part(folder, "progress", run_id, [vars(row) for row in history.progress])
    _write_part(folder, "runs", run_id, [asdict(identity) | asdict(summary) | {"status": status, "error": error}])


def set_status(folder: Path, run_id: str, status: Status, error: str | None = None) -> None:
    """Mark a run whose process can no longer speak for itself. Its other columns and rows are kept."""
    [row] = _read_part(_part_path(folder, "runs", run_id), "runs").to_pylist()
    _write_part(folder, "runs", run_id, [row | {"status": status, "error": error}])


def read_table(folder: Path, name: TableName, run_id: str | None = None) -> "pd.DataFrame":
    """One table of a sweep's folder: every run's rows, or one run's."""
    table = folder / f"{name}.parquet"
    if not table.is_dir():
        raise InputError(f"{folder} holds no results: it has no {table.name}. Give the folder that a sweep wrote.")
    parts = [_read_part(path, name) for path in sorted(table.glob(f"{run_id or '[!.]*'}.parquet"))]
    return pa.concat_tables([SCHEMAS[name].empty_table(), *parts]).to_pandas()


def _part_path(folder: Path, name: TableName, run_id: str) -> Path:
    return folder / f"{name}.parquet" / f"{run_id}.parquet"


def _read_part(path: Path, name: TableName) -> pa.Table:
    try:
        with path.open("rb") as file:  # one handle, so a part that is replaced meanwhile is still read whole
            part = pq.ParquetFile(file).read(use_threads=False)
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{path} is not a readable parquet file ({error}). Delete it and run the sweep again."
        ) from error
    version = (part.schema.metadata or {}).get(b"format_version", b"none").decode()
    if version != str(FORMAT_VERSION):
        raise InputError(
            f"{path} has format version {version}; this release reads {FORMAT_VERSION}. Upgrade twbr-rllib."
        )
    # A column that a later release adds is null in older parts.
    padded = pa.concat_tables([SCHEMAS[name].empty_table(), part], promote_options="default")
    return padded.select(SCHEMAS[name].names)


def _write_part(folder: Path, name: TableName, run_id: str, rows: Sequence[dict[str, Any]]) -> None:
    path = _part_path(folder, name, run_id)
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.Table.from_pylist([{"run_id": run_id} | row for row in rows], schema=SCHEMAS[name])
    with replacing(path) as draft:
        pq.write_table(table, draft)
