"""Shrink results to what a report needs:  python scripts/archive_results.py RESULTS_DIR... --out DIR

Each sweep becomes DIR/NAME, and `twbr report DIR` reads them all. Runs and gates are kept whole. Progress keeps the
rows and columns that the report draws. Episodes and policies are left out.
"""

import argparse
import sys
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from twbr_analysis.curves import thin
from twbr_analysis.keys import number_of, settings_of
from twbr_analysis.results import find_sweeps, has_not_begun
from twbr_rllib.errors import InputError
from twbr_rllib.records.manifest import FILE_NAME
from twbr_rllib.records.storage import Location
from twbr_rllib.records.tables import SCHEMAS, read_arrow, read_table

PART = "archive.parquet"


def archive(folders: Sequence[str], out: str) -> int:
    """Gives the bytes written. Nothing is written until every folder has been read."""
    sources = [source.absolute() for folder in folders for source in find_sweeps(Location.of(folder))]
    files: dict[Location, bytes] = {}
    for source in dict.fromkeys(sources):
        target = Location.of(out) / source.name
        _check_target(source, target, files)
        files |= {target / name: content for name, content in _archived(source).items()}
    for file, content in files.items():
        file.write_bytes(content)
    return sum(map(len, files.values()))


def _check_target(source: Location, target: Location, files: dict[Location, bytes]) -> None:
    if target / f"runs.parquet/{PART}" in files or target / FILE_NAME in files:
        raise InputError(f"Two folders are named {source.name}. Rename one, or archive them apart.")
    is_source = source.local and target.local and source.local.resolve() == target.local.resolve()
    parts = [part.name for table in SCHEMAS for part in (target / f"{table}.parquet").glob("*")]
    if is_source or source == target or set(parts) - {PART}:
        raise InputError(f"{target} holds results that an archive must not replace. Give another --out.")


def _archived(source: Location) -> dict[str, bytes]:
    manifest = source / FILE_NAME
    plan = {FILE_NAME: manifest.read_bytes()} if manifest.exists() else {}
    return plan if has_not_begun(source) else plan | _tables(source)


def _tables(source: Location) -> dict[str, bytes]:
    runs = read_arrow(source, "runs")
    budgets = pd.Series({run["run_id"]: number_of(settings_of(run)["budget"]) for run in runs.to_pylist()})
    progress = read_table(source, "progress")
    thinned = thin(progress[progress["run_id"].isin(budgets.index)], budgets)
    schema = pa.schema([SCHEMAS["progress"].field(name) for name in thinned], SCHEMAS["progress"].metadata)
    tables = {"runs": runs, "gates": read_arrow(source, "gates")}
    tables["progress"] = pa.Table.from_pandas(thinned, schema, preserve_index=False)
    return {f"{name}.parquet/{PART}": _compressed(table) for name, table in tables.items()}


def _compressed(table: pa.Table) -> bytes:
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer, compression="zstd", compression_level=15, write_statistics=False)
    return buffer.getvalue().to_pybytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", metavar="RESULTS_DIR")
    parser.add_argument("--out", required=True, metavar="DIR")
    arguments = parser.parse_args()
    try:
        size = archive(arguments.folders, arguments.out)
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    print(f"Wrote {size / 1e6:.2f} MB into {arguments.out}. Draw it with: twbr report {arguments.out} --out report")


if __name__ == "__main__":
    main()
