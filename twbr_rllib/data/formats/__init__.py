"""Dataset formats, one a file, found by content and never by a file's name.

A file defines `NAME`, `recognises(path, start)` where `start` is the file's first bytes (none for a folder), and
`read(path, settings)`, which gives a `Recording`. One that takes any file of its container sets `IS_GENERAL`, and is
asked last. No reader repairs: `data.repairs` does that for all of them.
"""

import importlib
import pkgutil
import zlib
from csv import Error as CsvError
from dataclasses import replace
from pathlib import Path
from pickle import UnpicklingError
from types import ModuleType
from zipfile import BadZipFile

import numpy as np
from pyarrow import ArrowException

from twbr_rllib.data.recording import Recording
from twbr_rllib.errors import InputError
from twbr_rllib.settings.data import DataSettings, name_its_files, parts_of
from twbr_rllib.settings.paths import first_bytes

# What the libraries raise for a damaged file. zipfile takes a garbled header for encryption or a later version.
DAMAGE = (
    *(ArrowException, BadZipFile, CsvError, UnpicklingError, zlib.error),
    *(EOFError, OSError, LookupError, RuntimeError, TypeError, ValueError),
)
_DEFAULTS = DataSettings()


def read_recording(path: Path, settings: DataSettings = _DEFAULTS) -> Recording:
    starts = [first_bytes(part) for part in parts_of(path)]
    try:
        reader = _reader(path, b"" if path.is_dir() else starts[0])
        with np.errstate(over="ignore", invalid="ignore"):  # a repair reports NaNs and infinities
            return replace(reader.read(path, settings), format=reader.NAME)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except DAMAGE as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Copy or record it again.") from error


def _reader(path: Path, start: bytes) -> ModuleType:
    readers = [importlib.import_module(f"{__name__}.{file.name}") for file in pkgutil.iter_modules(__path__)]
    for reader in sorted(readers, key=lambda reader: getattr(reader, "IS_GENERAL", False)):
        if reader.recognises(path, start):
            return reader
    if path.is_dir():
        raise InputError(f"It is a folder that Minari, LeRobot and RLlib did not write. {name_its_files(path)}")
    raise InputError(
        f"It is not a dataset in a format that twbr reads: {', '.join(reader.NAME for reader in readers)}. Unpack an "
        "archive, and save a spreadsheet as CSV. A trained model belongs under `priors`."
    )
