"""The weights, lined up with the rows of the user's own files, and their summary by episode."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from twbr_rllib.data.reading import Reading
from twbr_rllib.diagnose.usability import Status
from twbr_rllib.records.files import write_atomically

FORMAT_VERSION = 1
_HEADER = {b"twbr_table": b"diagnosis", b"format_version": str(FORMAT_VERSION).encode()}
_WHERE_DROPPED = {"weight": 0.0, "relabelled_weight": 0.0, "status": Status.DROPPED.value}


def weights_table(rows: pd.DataFrame, offline: Reading) -> pd.DataFrame:
    """A row for each row of the files. One that a repair dropped has a weight of 0."""
    parts, done = [], 0
    for file in offline.files:
        kept = file.transitions
        scored = rows[done : done + len(kept)].assign(first_observation=kept.observations[:, 0])
        scored = scored.set_axis(file.places)
        part = scored.reindex(pd.RangeIndex(file.stored_rows, name="row")).fillna(_WHERE_DROPPED).reset_index()
        part.insert(0, "file", str(file.path))
        parts.append(part)
        done += len(scored)
    return pd.concat(parts, ignore_index=True).astype({"file": "category", "episode": "Int64"})


def episodes_table(weights: pd.DataFrame) -> pd.DataFrame:
    differs = weights["status"].isin([Status.DYNAMICS_DIFFER.value, Status.REWARD_DIFFERS.value])
    groups = weights.assign(differs=differs).groupby("episode", as_index=False)
    return groups.agg(
        file=("file", "first"),
        first_row=("row", "min"),
        rows=("row", "size"),
        admit_rate=("weight", "mean"),
        differing_share=("differs", "mean"),
        median_gap=("gap", "median"),
    )


def write_table(table: pd.DataFrame, path: Path) -> None:
    stored = pa.Table.from_pandas(table, preserve_index=False).replace_schema_metadata(_HEADER)
    write_atomically(path, lambda file: pq.write_table(stored, file))


def is_ours(path: Path) -> bool:
    try:
        return (pq.read_schema(path).metadata or {}).get(b"twbr_table") == _HEADER[b"twbr_table"]
    except (OSError, pa.ArrowException):
        return False
