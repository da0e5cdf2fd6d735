"""Where the online data is too thin to tell: the undecided rows, along each observation and action."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.diagnose.logs import Logs

BANDS = 10
_MOST_ROWS = 100_000
_NOTABLE_SHARE = 0.25


@dataclass(frozen=True)
class Region:
    """A band of one column that holds about a tenth of the offline rows."""

    column: str
    low: float
    high: float
    undecided_share: float  # of the offline rows in it
    online_rows: int


@dataclass(frozen=True)
class Coverage:
    undecided: dict[str, NDArray[np.float64]]  # each band's share, by column, thinnest column first; NaN if empty
    thinnest: list[Region]  # at most one for each column


def coverage_of(logs: Logs, undecided: NDArray[np.bool_]) -> Coverage:
    every = slice(None, None, len(undecided) // _MOST_ROWS + 1)
    old, new = (np.hstack([rows.observations, rows.actions]).T for rows in (logs.offline[every], logs.online))
    names = [*logs.observation_names, *logs.action_names]
    found = [_bands(*column, undecided[every]) for column in zip(names, old, new, strict=True)]
    found.sort(key=lambda one: (-one[1].undecided_share, one[1].online_rows))
    notable = [region for _, region in found if region.undecided_share >= _NOTABLE_SHARE]
    return Coverage({region.column: shares for shares, region in found}, notable)


def _bands(name: str, old: NDArray, new: NDArray, undecided: NDArray[np.bool_]) -> tuple[NDArray[np.float64], Region]:
    edges = np.quantile(old, np.linspace(0, 1, BANDS + 1))
    bands = np.searchsorted(edges[1:-1], old)
    counts = np.bincount(bands, minlength=BANDS)
    shares = np.bincount(bands, undecided, BANDS) / np.where(counts, counts, np.nan)
    visits = np.bincount(np.searchsorted(edges[1:-1], new[(edges[0] <= new) & (new <= edges[-1])]), minlength=BANDS)
    worst = np.lexsort((visits, -shares))[0]
    return shares, Region(name, float(edges[worst]), float(edges[worst + 1]), float(shares[worst]), int(visits[worst]))
