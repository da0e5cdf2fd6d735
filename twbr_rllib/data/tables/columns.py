"""What every table of named columns can give."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from twbr_rllib.errors import InputError


class Table(ABC):
    names: Sequence[str]
    restarts: Sequence[int] = ()  # rows at which another recording was appended

    @abstractmethod
    def numbers(self, name: str, dtype: DTypeLike) -> NDArray:
        """A new array of shape [N, width], with NaN where a number is missing."""

    @abstractmethod
    def may_be_mark(self, name: str) -> bool:
        """Whether the column may hold one flag or label a row. It is not read to find out."""

    def labels(self, name: str) -> NDArray:
        """A number for each row, the same where the column is, and NaN where it is blank."""
        return self.scalars(name, np.float64)

    def texts(self, name: str) -> pa.ChunkedArray | None:
        """The cells as strings, unless they are numbers."""
        return None

    def times(self, name: str) -> NDArray[np.float64]:
        return self.scalars(name, np.float64)

    def place(self, row: int) -> str:
        return f"row {row:,}"

    def scalars(self, name: str, dtype: DTypeLike) -> NDArray:
        column = self.numbers(name, dtype)
        if column.shape[1] != 1:
            raise InputError(f"`{name}` has {column.shape[1]} numbers a row. It must have one.")
        return column[:, 0]

    def numbers_or_labels(self, name: str) -> tuple[NDArray, bool]:
        """And whether they are numbers."""
        try:
            return self.scalars(name, np.float64), True
        except InputError:
            return self.labels(name), False

    def flags(self, name: str) -> NDArray[np.bool_]:
        """A blank is false, since people mark only the rows where something happened."""
        column = self.scalars(name, np.float32)
        wrong = (column != 0) & (column != 1) & ~np.isnan(column)
        if wrong.any():
            row = int(wrong.argmax())
            raise InputError(f"`{name}` is {column[row]:g} in {self.place(row)}. It must be 0 or 1, or true or false.")
        return column == 1
