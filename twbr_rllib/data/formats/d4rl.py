"""Flat arrays in an HDF5 file, as D4RL and the first version of d3rlpy store them."""

from pathlib import Path

import h5py
import numpy as np

from twbr_rllib.data.recording import DISCRETE_ACTIONS, Recording
from twbr_rllib.data.tables.arrays import HDF5_START, Hdf5Table
from twbr_rllib.data.tables.table import read_table
from twbr_rllib.errors import InputError
from twbr_rllib.settings.data import DataSettings

NAME = "D4RL HDF5"
IS_GENERAL = True


def recognises(path: Path, start: bytes) -> bool:
    return start.startswith(HDF5_START)


def read(path: Path, settings: DataSettings) -> Recording:
    with h5py.File(path, "r") as file:
        if "discrete_action" in file and np.all(file["discrete_action"][()]):
            raise InputError(DISCRETE_ACTIONS)
        return read_table(Hdf5Table(file), settings.columns)
