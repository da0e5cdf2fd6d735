"""The four result tables. Each is a folder with one parquet part a run, which `pandas.read_parquet` opens whole."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, get_args, get_type_hints

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from twbr_rllib.errors import InputError
from twbr_rllib.records.files import check_format_version
from twbr_rllib.records.rows import EpisodeRow, GateRow, ProgressRow, RunIdentity, RunSummary, Status
from twbr_rllib.records.storage import Location, Place

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
S3_READS_AT_A_TIME = 16

TableName = Literal["runs", "progress", "gates", "episodes"]

_ARROW_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


@dataclass
class RunRows:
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
    "runs": _schema(RunIdentity, RunSummary, status=str, error=str, stopped_early=bool),
    "progress": _schema(ProgressRow),
    "gates": _schema(GateRow),
    "episodes": _schema(EpisodeRow),
}


def write_run(
    folder: Place,
    identity: RunIdentity,
    status: Status,
    summary: RunSummary,
    history: RunRows,
    error: str | None = None,
) -> None:
    """Replace one run's part of each table. The runs table comes last, so a `finished` run has all its rows."""
    run_id = identity.run_id
    _write_part(folder, "episodes", run_id, [vars(row) for row in history.episodes])
    _write_part(folder, "gates", run_id, [vars(row) for row in history.gates])
    _write_part(folder, "progress", run_id, [vars(row) for row in history.progress])
    _write_part(folder, "runs", run_id, [asdict(identity) | asdict(summary) | _state(status, error)])


def set_status(folder: Place, run_id: str, status: Status, error: str | None = None) -> None:
    """Mark a run whose process can no longer speak for itself. Its other columns and rows are kept."""
    amend_run(folder, run_id, **_state(status, error))


def amend_run(folder: Place, run_id: str, **columns: Any) -> None:
    [row] = read_part(folder, "runs", run_id).to_pylist()
    _write_part(folder, "runs", run_id, [row | columns])


def lacks_columns(folder: Place, run_id: str) -> bool:
    """Whether an earlier release wrote the run's own parts."""
    part = part_of(folder, "runs", run_id)
    return part.exists() and pq.read_schema(pa.BufferReader(part.read_bytes())).names != SCHEMAS["runs"].names


def add_columns(folder: Place, run_id: str) -> None:
    """Before new parts join old ones: `pandas.read_parquet` gives only the columns of a folder's first part."""
    for name in reversed(SCHEMAS):  # the runs table comes last, since it tells whether this was done
        _write_part(folder, name, run_id, read_part(folder, name, run_id).to_pylist())


def read_table(folder: Place, name: TableName, run_id: str | None = None) -> "pd.DataFrame":
    """One table of a sweep's folder: every run's rows, or one run's."""
    return read_arrow(folder, name, run_id).to_pandas()


def read_arrow(folder: Place, name: TableName, run_id: str | None = None) -> pa.Table:
    """A table may also be one file, or hold files of many runs, as after its parts were merged for an archive."""
    if run_id and part_of(folder, name, run_id).exists():
        return read_part(folder, name, run_id)
    table = Location.of(folder) / f"{name}.parquet"
    if not table.exists():
        raise InputError(
            f"{table.parent} holds no results: it has no {table.name}. Give the folder that a sweep wrote."
        )
    files = table.glob("[!._]*.parquet") if table.is_dir() else [table]
    with ThreadPoolExecutor(1 if table.local else S3_READS_AT_A_TIME) as pool:
        whole = pa.concat_tables([SCHEMAS[name].empty_table(), *pool.map(partial(_read_file, folder, name), files)])
    return whole.filter(pc.field("run_id") == run_id) if run_id else whole


def read_part(folder: Place, name: TableName, run_id: str) -> pa.Table:
    """The run's own part, which costs the same however many runs there are. Empty if it has none."""
    return _read_file(folder, name, part_of(folder, name, run_id))


def part_of(folder: Place, name: TableName, run_id: str) -> Location:
    return Location.of(folder) / f"{name}.parquet" / f"{run_id}.parquet"


def _state(status: Status, error: str | None) -> dict[str, Any]:
    return {"status": status, "error": error, "stopped_early": False}


def _read_file(folder: Place, name: TableName, file: Location) -> pa.Table:
    schema = SCHEMAS[name]
    try:
        part = pq.ParquetFile(pa.BufferReader(file.read_bytes())).read(use_threads=False)
    except FileNotFoundError:
        return schema.empty_table()
    except (pa.ArrowInvalid, OSError) as error:
        raise InputError(
            f"{file} is not a readable parquet file ({error}). Delete it and run the sweep again."
        ) from error
    version = (part.schema.metadata or {}).get(b"format_version", b"")
    check_format_version(file, int(version) if version.isdigit() else None, FORMAT_VERSION)
    # A column that a later release adds is null in older parts.
    table = pa.concat_tables([schema.empty_table(), part], promote_options="default").select(schema.names)
    return table if "failures" in part.schema.names else _without_false_claims(folder, name, table)


def _without_false_claims(folder: Place, name: TableName, table: pa.Table) -> pa.Table:
    """The releases that had no column `failures` called certified what only an approximate bound had passed."""
    if name == "runs":
        return _set_where(table, "certified_from", pc.invert(table["guaranteed"]), None)
    if name != "progress" or not pc.any(table["certified"]).as_py():
        return table
    run_id, *others = table["run_id"].unique().to_pylist()
    approximate = read_arrow(folder, "runs", None if others else run_id).filter(~pc.field("guaranteed"))["run_id"]
    return _set_where(table, "certified", pc.is_in(table["run_id"], approximate), value=False)


def _set_where(table: pa.Table, column: str, condition: pa.ChunkedArray, value: Any) -> pa.Table:
    values = pc.if_else(condition.fill_null(False), pa.scalar(value, table[column].type), table[column])
    return table.set_column(table.schema.get_field_index(column), column, values)


def _write_part(folder: Place, name: TableName, run_id: str, rows: Sequence[dict[str, Any]]) -> None:
    buffer = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist([{"run_id": run_id} | row for row in rows], schema=SCHEMAS[name]), buffer)
    # DuckDB and Polars read hidden files too, so a table's folder must never hold a draft.
    part_of(folder, name, run_id).write_bytes(buffer.getvalue().to_pybytes(), drafts=Location.of(folder))
