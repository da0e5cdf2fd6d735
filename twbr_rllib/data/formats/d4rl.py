"""Flat arrays in an HDF5 file, as D4RL and the first version of d3rlpy store them."""

from pathlib import Path

import h5py

from twbr_rllib.data.recording import Recording
from twbr_rllib.data.tables.arrays import HDF5_START, Hdf5Table
from twbr_rllib.data.tables.table import read_table
from twbr_rllib.settings.data import DataSettings

NAME = "D4RL HDF5"
IS_GENERAL = True


def recognises(path: Path, start: bytes) -> bool:
    return start.startswith(HDF5_START)


def read(path: Path, settings: DataSettings) -> Recording:
    with h5py.File(path, "r") as file:
        return read_table(Hdf5Table(file), settings.columns)
