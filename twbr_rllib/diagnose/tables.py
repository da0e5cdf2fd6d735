"""The weights, lined up with the rows of the user's own files, and their summary by episode."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from twbr_rllib.data.formats import read_recording
from twbr_rllib.data.reading import Reading
from twbr_rllib.data.recording import Recording
from twbr_rllib.diagnose.usability import Status
from twbr_rllib.records.files import write_atomically
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.data import DataSettings

FORMAT_VERSION = 1
_HEADER = {b"twbr_table": b"diagnosis", b"format_version": str(FORMAT_VERSION).encode()}
_WHERE_DROPPED = {"weight": 0.0, "relabelled_weight": 0.0, "status": Status.DROPPED.value}


def weights_table(rows: pd.DataFrame, offline: Reading, settings: DataSettings) -> pd.DataFrame:
    """A row for each row of the files. One that a repair dropped has a weight of 0."""
    parts, done = [], 0
    for file in offline.files:
        stored, kept = read_recording(file.path, settings), file.transitions
        file_rows, count = _file_rows(stored)
        scored = rows[done : done + len(kept)].assign(first_observation=kept.observations[:, 0])
        scored = scored.set_axis(file_rows[_places(kept, stored.transitions)])
        part = scored.reindex(pd.RangeIndex(count, name="row")).fillna(_WHERE_DROPPED).reset_index()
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


def _file_rows(stored: Recording) -> tuple[NDArray[np.intp], int]:
    """Each step's row in the file, and the number of rows. A row that only closes an episode is no step."""
    steps = stored.transitions
    is_closed = (steps.terminations | steps.truncations) & ~stored.lacks_next & (not stored.stores_next)
    return np.arange(len(steps)) + np.cumsum(is_closed) - is_closed, len(steps) + int(is_closed.sum())


def _places(kept: Transitions, stored: Transitions) -> NDArray[np.intp]:
    """Repairs keep the order of rows and change no observation, so each is the next stored row that looks like it."""
    if len(kept) == len(stored):
        return np.arange(len(kept))
    wanted, offered = (_hashes(rows.observations) for rows in (kept, stored))
    actions, stored_actions = (_hashes(rows.actions) for rows in (kept, stored))
    if np.isin(actions, stored_actions).all():  # none was clipped or scaled, so they tell apart rows at rest
        wanted, offered = wanted + 3 * actions, offered + 3 * stored_actions
    candidates = enumerate(offered.tolist())
    return np.array([next(row for row, found in candidates if found == one) for one in wanted.tolist()])


def _hashes(column: NDArray[np.float32]) -> NDArray[np.uint64]:
    return np.asarray(pd.util.hash_pandas_object(pd.DataFrame(column), index=False), np.uint64)
