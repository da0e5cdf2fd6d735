"""Named arrays, in an npz or HDF5 file."""

import math
import re
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import h5py
import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from twbr_rllib.data.limits import require_pickles
from twbr_rllib.data.tables.columns import Table
from twbr_rllib.data.vectors import require_vectors
from twbr_rllib.errors import InputError
from twbr_rllib.settings.data import MAX_ROWS

HDF5_START = b"\x89HDF"


def npz_names(path: Path, start: bytes) -> set[str]:
    if not start.startswith(b"PK"):
        return set()
    with ZipFile(path) as archive:
        return {name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")}


def hdf5_has(path: Path, start: bytes, name: str) -> bool:
    if not start.startswith(HDF5_START):
        return False
    with h5py.File(path, "r") as file:
        return name in file


def numbered_groups(parent: h5py.Group, stem: str) -> dict[str, h5py.Group]:
    """Such as `episode_2` and `episode_10`, in that order."""
    names = [name for name in parent if re.fullmatch(rf"{stem}_\d+", name)]
    return {name: parent[name] for name in sorted(names, key=lambda name: (len(name), name))}


class NpzTable(Table):
    def __init__(self, archive: ZipFile, *, allow_pickle: bool) -> None:
        self._archive, self._allow_pickle = archive, allow_pickle
        self.names = [name.removesuffix(".npy") for name in archive.namelist()]

    def numbers(self, name: str, dtype: DTypeLike) -> NDArray:
        stored = self.stored(name)
        require_vectors(name, stored.shape)
        _require_numbers(name, stored)
        return np.require(stored, dtype, ["C", "W"]).reshape(len(stored), -1)

    def labels(self, name: str) -> NDArray:
        return np.unique(self.stored(name).ravel(), return_inverse=True)[1]

    def may_be_mark(self, name: str) -> bool:
        return f"{name}.npy" in self._archive.namelist() and _is_one_a_row(*self._header(name))

    def texts(self, name: str) -> pa.ChunkedArray | None:
        return _texts(self.stored(name)) if self._header(name)[1].kind in "MSUO" else None

    def stored(self, name: str) -> NDArray:
        shape, dtype = self._header(name)
        if shape and all(shape):
            require_vectors(name, shape)
        if dtype.hasobject:
            require_pickles(self._allow_pickle, f"`{name}`")
        with self._archive.open(f"{name}.npy") as file:
            array = npy.read_array(file, allow_pickle=self._allow_pickle)
        return _unboxed(name, array) if dtype.hasobject else array

    def _header(self, name: str) -> tuple[tuple[int, ...], np.dtype]:
        with self._archive.open(f"{name}.npy") as file:
            read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            shape, _, dtype = read_header(file)
        return shape, dtype


class Hdf5Table(Table):
    def __init__(self, file: h5py.Group) -> None:
        self._file = file
        everything: list[str] = []
        file.visit(everything.append)
        self.names = [name for name in everything if isinstance(file[name], h5py.Dataset)]

    def numbers(self, name: str, dtype: DTypeLike) -> NDArray:
        stored = self._file[name]
        require_vectors(name, stored.shape)
        _require_numbers(name, stored)
        values = stored[()].astype(dtype) if stored.dtype.kind == "b" else stored.astype(dtype)[()]
        return values.reshape(len(stored), -1)

    def labels(self, name: str) -> NDArray:
        require_vectors(name, self._file[name].shape or (1,))
        return np.unique(np.ravel(self._file[name][()]), return_inverse=True)[1]

    def may_be_mark(self, name: str) -> bool:
        return _is_one_a_row(self._file[name].shape or (), self._file[name].dtype)

    def texts(self, name: str) -> pa.ChunkedArray | None:
        require_vectors(name, self._file[name].shape or ())
        return _texts(self._file[name][()]) if h5py.check_string_dtype(self._file[name].dtype) else None


def _is_one_a_row(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    return bool(shape) and 0 < shape[0] == math.prod(shape) <= MAX_ROWS and dtype.kind in "biufSU"


def _texts(stored: NDArray) -> pa.ChunkedArray | None:
    return None if stored.dtype.kind in "biuf" else pa.chunked_array([pa.array(stored.ravel()).cast(pa.string())])


def _require_numbers(name: str, stored: Any) -> None:
    if stored.dtype.kind not in "biuf":
        raise InputError(f"`{name}` holds {stored.dtype.name}. It must hold numbers.")


def _unboxed(name: str, array: NDArray) -> NDArray:
    try:
        return np.array(array.tolist())
    except ValueError as error:
        raise InputError(f"The rows of `{name}` differ in length. Save one array, with a row a step.") from error
