"""Dataset formats, one a file, found by content and never by a file's name.

A file defines `NAME`, `recognises(path, start)` where `start` is the file's first bytes, and `read(path)`, which gives
a `Recording`. No reader unpickles, and none repairs: `data.repairs` does that for all of them.
"""

import importlib
import pkgutil
import zlib
from pathlib import Path
from zipfile import BadZipFile

from pyarrow import ArrowException

from twbr_rllib.data.recording import Recording
from twbr_rllib.errors import InputError
from twbr_rllib.settings.paths import first_bytes

# What the libraries raise for a damaged file. zipfile takes a garbled header for encryption or a later version.
DAMAGE = (ArrowException, BadZipFile, EOFError, OSError, KeyError, RuntimeError, ValueError, zlib.error)


def read_recording(path: Path) -> Recording:
    start = first_bytes(path)
    formats = [importlib.import_module(f"{__name__}.{file.name}") for file in pkgutil.iter_modules(__path__)]
    try:
        for candidate in formats:
            if candidate.recognises(path, start):
                return candidate.read(path)
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Copy or record it again.") from error
    names = "; ".join(candidate.NAME for candidate in formats)
    raise InputError(f"{path} is not a dataset in a format that twbr reads: {names}.")
