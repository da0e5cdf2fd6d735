"""Working through long columns a block at a time, so that no second copy of the data is ever held."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

BLOCK_ROWS = 16_384


def blocks(rows: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK_ROWS) for start in range(0, rows, BLOCK_ROWS))


def rows_where(test: Callable[..., NDArray[np.bool_]], *columns: NDArray) -> NDArray[np.bool_]:
    """The rows in which `test` holds for any number. Shapes: [N, W] each -> [N]."""
    found = np.empty(len(columns[0]), np.bool_)
    for block in blocks(len(found)):
        found[block] = test(*(column[block] for column in columns)).any(axis=1)
    return found


def compact(column: NDArray, keep: NDArray[np.bool_]) -> NDArray:
    """`column[keep]`, written over the start of `column`."""
    done = 0
    for block in blocks(len(column)):
        kept = column[block][keep[block]]
        column[done : done + len(kept)] = kept
        done += len(kept)
    return column[:done]
