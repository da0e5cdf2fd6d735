"""What RLlib records for offline learning: parquet files of steps, or of whole serialised episodes."""

import base64
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import lz4.frame
import msgpack
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import DTypeLike, NDArray

from twbr_rllib.data.limits import require_pickles
from twbr_rllib.data.recording import Recording
from twbr_rllib.data.steps import Steps, as_vectors, assemble, join_episodes, on_last_step
from twbr_rllib.data.tables.arrow import PARQUET_START, ParquetTable
from twbr_rllib.data.tables.table import by_episode
from twbr_rllib.errors import InputError
from twbr_rllib.settings.data import DataSettings, minari_folder, parts_of

NAME = "RLlib parquet"
_STEP_COLUMNS = {"eps_id", "obs", "actions", "rewards", "new_obs", "terminateds", "truncateds"}
_PACKED = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


class _PackedTable(ParquetTable):
    """By default, RLlib pickles and compresses each observation."""

    def __init__(self, path: Path, settings: DataSettings) -> None:
        super().__init__(parts_of(path))
        self._allow_pickle = settings.allow_pickle

    def numbers(self, name: str, dtype: DTypeLike) -> NDArray:
        if self.schema.field(name).type not in _PACKED:
            return super().numbers(name, dtype)
        require_pickles(self._allow_pickle, f"Its column `{name}`")
        cells = (cell for batch in self.batches(name) for cell in batch.to_pylist())
        return as_vectors([pickle.loads(lz4.frame.decompress(base64.b64decode(cell))) for cell in cells], name)


def recognises(path: Path, start: bytes) -> bool:
    if not (start.startswith(PARQUET_START) or (path.is_dir() and minari_folder(path) is None)):
        return False
    names = set(pq.read_schema(parts_of(path)[0]).names)
    return names == {"item"} or names >= _STEP_COLUMNS


def read(path: Path, settings: DataSettings) -> Recording:
    """An episode comes in pieces, between those of other episodes, and maybe in several files."""
    table = _PackedTable(path, settings)
    steps, labels = by_episode(*(_serialised_episodes(table, settings) if "item" in table.names else _steps(table)))
    steps = replace(steps, starts=np.append(True, labels[1:] != labels[:-1]))
    return replace(assemble(steps, trusts_terminations=True), may_be_normalised=True)


def _steps(table: ParquetTable) -> tuple[Steps, NDArray]:
    observations, actions, following = (table.vectors([name]) for name in ("obs", "actions", "new_obs"))
    rewards = table.scalars("rewards", np.float32)
    steps = Steps(observations, actions, rewards, following, table.flags("terminateds"), table.flags("truncateds"))
    return steps, table.labels("eps_id")


def _serialised_episodes(table: ParquetTable, settings: DataSettings) -> tuple[Steps, NDArray]:
    items = (item for batch in table.batches("item") for item in batch.to_pylist())
    states = (msgpack.unpackb(item, object_hook=_numpy_value, strict_map_key=False) for item in items)
    episodes: dict[str, dict[int, Steps]] = {}
    for state in states:
        if "agent_episodes" in state:
            raise InputError("It holds episodes of several agents, but TWBR learns for one.")
        if state["t"] > state["t_started"]:
            episodes.setdefault(state["id_"], {})[state["t_started"]] = _piece(state, settings)
    pieces = [(label, one[start]) for label, one in enumerate(episodes.values()) for start in sorted(one)]
    steps = join_episodes(piece for _, piece in pieces)
    return steps, np.concatenate([np.full(len(piece.actions), label) for label, piece in pieces])


def _piece(state: Mapping[str, Any], settings: DataSettings) -> Steps:
    def column(name: str, keys: Sequence[str] = ()) -> NDArray[np.float32]:
        values = state[name]["data"]
        if isinstance(values, list) and isinstance(values[0], Mapping):
            values = {key: [step[key] for step in values] for key in values[0]}
        return as_vectors(values, name, keys)[state[name]["lookback"] :]

    observations, rewards = column("observations", settings.columns.observations), column("rewards").ravel()
    terminations, truncations = (on_last_step(len(rewards), state[name]) for name in ("is_terminated", "is_truncated"))
    return Steps(observations[:-1], column("actions"), rewards, observations[1:], terminations, truncations)


def _numpy_value(value: dict) -> Any:
    """Decodes as `msgpack_numpy` does, except for arrays of objects, which it would unpickle."""
    if b"nd" not in value or value.get(b"kind"):
        return value
    return np.frombuffer(value[b"data"], value[b"type"]).reshape(value.get(b"shape", ()))
