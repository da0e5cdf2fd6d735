"""Flat arrays in an npz file, with a row a step."""

from pathlib import Path
from zipfile import ZipFile

from twbr_rllib.data.recording import Recording
from twbr_rllib.data.tables.arrays import NpzTable, npz_names
from twbr_rllib.data.tables.table import read_table
from twbr_rllib.settings.data import DataSettings

NAME = "npz"
IS_GENERAL = True


def recognises(path: Path, start: bytes) -> bool:
    return bool(npz_names(path, start))


def read(path: Path, settings: DataSettings) -> Recording:
    with ZipFile(path) as archive:
        return read_table(NpzTable(archive, allow_pickle=settings.allow_pickle), settings.columns)
