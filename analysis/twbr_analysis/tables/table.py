"""A table, and the parts that its rows are made of."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twbr_analysis.cells import Cell
from twbr_analysis.estimates import Estimate

Row = Mapping[str, Any]

ENDS = ("_lower", "_upper")


@dataclass(frozen=True, eq=False)
class Table:
    """An estimate takes three columns, such as `lead`, `lead_lower` and `lead_upper`."""

    name: str
    title: str
    note: str
    frame: pd.DataFrame
    shares: Collection[str] = ()  # the columns that are written as percentages


def frame_of(rows: Iterable[Row]) -> pd.DataFrame:
    return pd.DataFrame(list(rows))


def place(cell: Cell) -> Row:
    return {"task": cell.task, "shift_level": cell.level, "arm": cell.arm}


def spread(column: str, estimate: Estimate | None) -> Row:
    numbers = (estimate.mean, estimate.lower, estimate.upper) if estimate else (None,) * 3
    return {f"{column}{end}": np.nan if each is None else each for end, each in zip(("", *ENDS), numbers, strict=True)}
