"""A LeRobot dataset: its folder, or one of its parquet files. Its state vectors are read, and its images are not."""

from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq

from twbr_rllib.data.recording import Recording
from twbr_rllib.data.tables.arrow import PARQUET_START, ParquetTable
from twbr_rllib.data.tables.table import read_table
from twbr_rllib.errors import InputError
from twbr_rllib.settings.data import DataSettings, minari_folder, parts_of

NAME = "LeRobot"
_STATES = ("observation.state", "observation.environment_state")


def recognises(path: Path, start: bytes) -> bool:
    if not (start.startswith(PARQUET_START) or (path.is_dir() and minari_folder(path) is None)):
        return False
    names = pq.read_schema(parts_of(path)[0]).names
    return {"episode_index", "frame_index"} <= set(names) and (
        (path / "meta" / "info.json").is_file() or any(name.startswith("observation.") for name in names)
    )


def read(path: Path, settings: DataSettings) -> Recording:
    table, columns = ParquetTable(parts_of(path)), settings.columns
    if columns.observations:
        return read_table(table, columns)
    vectors = [name for name in table.names if name.startswith("observation") and table.holds_vectors(name)]
    states = [name for stem in _STATES for name in vectors if f"{name}.".startswith(f"{stem}.")] or vectors
    if not states:
        raise InputError(
            "It has no state vector such as `observation.state`, and images are not supported. If other columns hold "
            "the state, name them with --observations."
        )
    recording = read_table(table, columns.model_copy(update={"observations": tuple(states)}))
    return replace(recording, guessed_orders=("observations",) * (len(states) > 1) + recording.guessed_orders)
