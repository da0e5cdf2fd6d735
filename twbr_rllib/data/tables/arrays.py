"""Named arrays, in an npz or HDF5 file."""

from pathlib import Path
from typing import Any
from zipfile import ZipFile

import h5py
import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from twbr_rllib.data.limits import require_pickles
from twbr_rllib.data.steps import require_vectors
from twbr_rllib.data.tables.table import Table
from twbr_rllib.errors import InputError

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

    def stored(self, name: str) -> NDArray:
        with self._archive.open(f"{name}.npy") as file:
            read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            shape, _, dtype = read_header(file)
            if shape and all(shape):
                require_vectors(name, shape)
            if dtype.hasobject:
                require_pickles(self._allow_pickle, f"`{name}`")
            file.seek(0)
            array = npy.read_array(file, allow_pickle=self._allow_pickle)
        return _unboxed(name, array) if dtype.hasobject else array


class Hdf5Table(Table):
    def __init__(self, file: h5py.File) -> None:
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


def _require_numbers(name: str, stored: Any) -> None:
    if stored.dtype.kind not in "biuf":
        raise InputError(f"`{name}` holds {stored.dtype.name}. It must hold numbers.")


def _unboxed(name: str, array: NDArray) -> NDArray:
    try:
        return np.array(array.tolist())
    except ValueError as error:
        raise InputError(f"The rows of `{name}` differ in length. Save one array, with a row a step.") from error
