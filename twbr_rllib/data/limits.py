"""How much data is read. Readers check a stored shape against these before they read what it describes."""

import math
from collections.abc import Sequence

from twbr_rllib.errors import InputError
from twbr_rllib.settings.data import MAX_ROWS

MAX_WIDTH = 10_000
MAX_NUMBERS = 4_000_000_000
MAX_TEXT_GIGABYTES = 2


def require_size(name: str, shape: Sequence[int]) -> None:
    """`shape` has rows first."""
    rows, width = math.prod(shape[:1]), math.prod(shape[1:])
    if rows > MAX_ROWS:
        raise InputError(f"{name} has {rows:,} rows, and the limit is {MAX_ROWS:,}. Use a part of the data.")
    if width > MAX_WIDTH:
        raise InputError(f"{name} has {width:,} numbers a row, and the limit is {MAX_WIDTH:,}. Use a state vector.")
    if rows * width > MAX_NUMBERS:
        raise InputError(f"{name} has {rows * width:,} numbers, and the limit is {MAX_NUMBERS:,}. Use fewer rows.")


def require_pickles(allowed: bool, what: str) -> None:
    if not allowed:
        raise InputError(
            f"{what} is pickled, and unpickling runs code from the file. If you trust the file, add --allow-pickle, "
            "or set `data.allow_pickle: true`."
        )
