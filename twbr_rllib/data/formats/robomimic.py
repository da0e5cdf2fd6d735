"""A robomimic HDF5 file, with a group for each demonstration. Its state vectors are read, and its images are not."""

import re
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import DTypeLike, NDArray

from twbr_rllib.data.limits import require_size
from twbr_rllib.data.recording import Recording
from twbr_rllib.data.tables.arrays import HDF5_START, Hdf5Table, numbered_groups
from twbr_rllib.data.tables.columns import Table
from twbr_rllib.data.tables.table import read_table
from twbr_rllib.data.vectors import is_vectors
from twbr_rllib.errors import InputError
from twbr_rllib.settings.data import ColumnSettings, DataSettings

NAME = "robomimic"


class _Demonstrations(Table):
    """Each array that the first demonstration has, with those of the others after it."""

    def __init__(self, demos: dict[str, h5py.Group]) -> None:
        self._demos = demos
        self._first = next(iter(demos.values()))
        self._table = Hdf5Table(self._first)
        self.names = self._table.names
        self._lengths = [len(self._array(demo, "actions")) for demo in demos]
        require_size("It", (sum(self._lengths),))
        self.restarts = np.cumsum([0, *self._lengths[:-1]]).tolist()

    def numbers(self, name: str, dtype: DTypeLike) -> NDArray:
        shape = self._table.numbers(name, dtype).shape[1:]
        require_size(f"`{name}`", (sum(self._lengths), *shape))
        column = np.empty((sum(self._lengths), *shape), dtype)
        for demo, start, rows in zip(self._demos, self.restarts, self._lengths, strict=True):
            stored, wanted = self._array(demo, name), (rows, *self._first[name].shape[1:])
            if stored.shape != wanted:
                raise InputError(f"`{name}` of {demo} has shape {stored.shape}, not {wanted}. Mend or delete {demo}.")
            column[start : start + rows] = stored[()].reshape(rows, *shape)
        return column

    def may_be_mark(self, name: str) -> bool:
        return self._table.may_be_mark(name) and self._first[name].dtype.kind in "biuf"

    def holds_vectors(self, name: str) -> bool:
        return self._first[name].dtype.kind in "biuf" and is_vectors(self._first[name].shape)

    def _array(self, demo: str, name: str) -> h5py.Dataset:
        if name not in self._demos[demo]:
            raise InputError(f"Its {demo} has no `{name}`. Mend or delete {demo}.")
        return self._demos[demo][name]


def recognises(path: Path, start: bytes) -> bool:
    if not start.startswith(HDF5_START):
        return False
    with h5py.File(path, "r") as file:
        return isinstance(file.get("data"), h5py.Group) and bool(numbered_groups(file["data"], "demo"))


def read(path: Path, settings: DataSettings) -> Recording:
    with h5py.File(path, "r") as file:
        table = _Demonstrations(numbered_groups(file["data"], "demo"))
        columns = _within_a_demo(settings.columns, table)
        keys = () if columns.observations else _state_keys(table)
        recording = read_table(table, columns.model_copy(update={"observations": columns.observations or keys}))
    return replace(recording, guessed_orders=("observations",) * (len(keys) > 1) + recording.guessed_orders)


def _state_keys(table: _Demonstrations) -> tuple[str, ...]:
    """A file that has not been through robomimic's extraction has only the simulator's `states`."""
    keys = tuple(name for name in table.names if name.partition("/")[0] == "obs" and table.holds_vectors(name))
    if not keys and "states" not in table.names:
        raise InputError("Its demonstrations have no state vector under `obs`, and images are not supported.")
    return keys or ("states",)


def _within_a_demo(columns: ColumnSettings, table: Table) -> ColumnSettings:
    """Users name a key alone, as robomimic's own settings do, or by its whole path."""

    def inner(name: str) -> str:
        name = re.sub(r"^/?data/[^/]+/", "", name)
        is_key = name not in table.names and any(one.startswith(f"obs/{name.partition('*')[0]}") for one in table.names)
        return f"obs/{name}" if is_key and not name.startswith("obs/") else name

    named = {role: inner(one) if isinstance(one, str) else tuple(map(inner, one)) for role, one in columns if one}
    return columns.model_copy(update=named)
