"""What RLlib records for offline learning: parquet files of steps, or of whole serialised episodes."""

import base64
import pickle
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import lz4.frame
import msgpack
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from twbr_rllib.data.limits import require_pickles
from twbr_rllib.data.recording import DISCRETE_ACTIONS, Recording
from twbr_rllib.data.steps import Steps, assemble, join_episodes, on_last_step
from twbr_rllib.data.tables.arrow import PARQUET_START, ParquetTable
from twbr_rllib.data.tables.episodes import by_episode, changes
from twbr_rllib.data.vectors import as_vectors, part_sizes, space_keys, stacked, with_parts
from twbr_rllib.errors import InputError
from twbr_rllib.settings.data import ColumnSettings, DataSettings, minari_folder, parts_of

NAME = "RLlib parquet"
_STEP_COLUMNS = {
    "observations": "obs",
    "actions": "actions",
    "next_observations": "new_obs",
    "rewards": "rewards",
    "terminations": "terminateds",
    "truncations": "truncateds",
    "episode": "eps_id",
}
# The steps, each one's episode, the parts of a dict observation, and whether anything gave their order.
_Stored = tuple[Steps, NDArray, dict[str, int], bool]
_PACKED = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


class _PackedTable(ParquetTable):
    """By default, RLlib pickles and compresses each observation."""

    def __init__(self, path: Path, settings: DataSettings) -> None:
        super().__init__(parts_of(path))
        self._allow_pickle = settings.allow_pickle

    def stored(self, name: str) -> Any:
        """The column's vectors, or a dict of them."""
        if name not in self.names:
            keys = [one.removeprefix(f"{name}.") for one in self.names if one.startswith(f"{name}.")]
            return {key: self.stored(f"{name}.{key}") for key in keys}
        if self.kind(name) not in _PACKED:
            return self.numbers(name, np.float32)
        require_pickles(self._allow_pickle, f"Its column `{name}`")
        cells = (cell for batch in self.batches(name) for cell in batch.to_pylist())
        return stacked([pickle.loads(lz4.frame.decompress(base64.b64decode(cell))) for cell in cells])


def recognises(path: Path, start: bytes) -> bool:
    if not (start.startswith(PARQUET_START) or (path.is_dir() and minari_folder(path) is None)):
        return False
    names = set(pq.read_schema(parts_of(path)[0]).names)
    return names == {"item"} or names >= set(_STEP_COLUMNS.values())


def read(path: Path, settings: DataSettings) -> Recording:
    """An episode comes in pieces, between those of other episodes, and maybe in several files."""
    table, given = _PackedTable(path, settings), settings.columns
    steps, labels, parts, is_ordered = (_serialised_episodes if "item" in table.names else _steps)(table, given)
    steps, labels = by_episode(steps, labels)
    recording = assemble(replace(steps, starts=changes(labels)), trusts_terminations=True)
    columns = {role: ["item" if "item" in table.names else name] for role, name in _STEP_COLUMNS.items()}
    return replace(with_parts(recording, parts, is_ordered=is_ordered, **columns), may_be_normalised=True)


def _steps(table: _PackedTable, given: ColumnSettings) -> _Stored:
    before, after = table.stored("obs"), table.stored("new_obs")
    parts = part_sizes(before, "obs", given)
    steps = Steps(
        observations=as_vectors(before, "obs", parts),
        actions=as_vectors(table.stored("actions"), "actions"),
        rewards=table.scalars("rewards", np.float32),
        next_observations=as_vectors(after, "new_obs", parts),
        terminations=table.flags("terminateds"),
        truncations=table.flags("truncateds"),
    )
    return steps, table.labels("eps_id"), parts, bool(given.observations)


def _serialised_episodes(table: ParquetTable, given: ColumnSettings) -> _Stored:
    items = (item for batch in table.batches("item") for item in batch.to_pylist())
    states = (msgpack.unpackb(item, object_hook=_numpy_value, strict_map_key=False) for item in items)
    episodes: dict[str, dict[int, Steps]] = {}
    parts: dict[str, int] = {}
    order: list[str] = []
    for state in states:
        if "agent_episodes" in state:
            raise InputError("It holds episodes of several agents, but TWBR learns for one.")
        if "discrete" in (state.get("_action_space") or {}).get("space", ""):
            raise InputError(DISCRETE_ACTIONS)
        if state["t"] > state["t_started"]:
            order = order or space_keys(state.get("_observation_space") or state["observations"].get("space"), "spaces")
            parts = parts or part_sizes(stacked(state["observations"]["data"]), "observations", given, order)
            episodes.setdefault(state["id_"], {})[state["t_started"]] = _piece(state, parts)
    pieces = [(f"episode {name}", one[start]) for name, one in episodes.items() for start in sorted(one)]
    steps, labels = join_episodes(pieces), np.cumsum(changes(np.array([name for name, _ in pieces])))
    return (
        steps,
        np.repeat(labels, [len(piece.actions) for _, piece in pieces]),
        parts,
        bool(given.observations or order),
    )


def _piece(state: Mapping[str, Any], parts: Iterable[str]) -> Steps:
    def column(name: str, keys: Iterable[str] = ()) -> NDArray[np.float32]:
        return as_vectors(stacked(state[name]["data"]), name, keys)[state[name]["lookback"] :]

    observations, rewards = column("observations", parts), column("rewards").ravel()
    terminations, truncations = (on_last_step(len(rewards), state[name]) for name in ("is_terminated", "is_truncated"))
    return Steps(observations[:-1], column("actions"), rewards, observations[1:], terminations, truncations)


def _numpy_value(value: dict) -> Any:
    """Decodes as `msgpack_numpy` does, except for arrays of objects, which it would unpickle."""
    if b"nd" not in value or value.get(b"kind"):
        return value
    return np.frombuffer(value[b"data"], value[b"type"]).reshape(value.get(b"shape", ()))
