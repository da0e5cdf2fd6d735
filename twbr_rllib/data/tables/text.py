"""Cells of text, as loggers and spreadsheets write numbers."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from twbr_rllib.data.tables.arrow import vectors_of
from twbr_rllib.data.tables.columns import Table
from twbr_rllib.errors import InputError

_BLANKS = pa.array(["", "-", "nan", "-nan", "na", "n/a", "#n/a", "null", "none"])
_TRUE = pa.array(["true", "yes", "t", "y", "wahr", "vrai", "verdadero"])
_FALSE = pa.array(["false", "no", "f", "n", "falsch", "faux", "falso"])
_NUMBER = r"^[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity)$"
_FLAG = r"^[01]([.,]0*)?(e[-+]?0+)?$"
_LIST = r"^\[\s*(([-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|-?inf)[,\s]*)+\]$"
_COULD_BE_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"


class TextTable(Table):
    """`cells` has the columns that may be read, and `lines` gives each row's line, if it is a file."""

    def __init__(
        self, names: Sequence[str], cells: Mapping[str, pa.ChunkedArray], lines: NDArray | None, delimiter: str
    ) -> None:
        self.names, self._lines = names, lines
        self._cells = {name: _tidied(column) for name, column in cells.items()}
        self._delimiter = delimiter

    def place(self, row: int) -> str:
        return super().place(row) if self._lines is None else f"line {self._lines[row]:,}"

    def numbers(self, name: str, dtype: DTypeLike) -> NDArray:
        cells = self._cells[name]
        if pc.all(pc.match_substring_regex(cells, _LIST)).as_py():  # a vector in each cell, as pandas writes it
            lists = pc.split_pattern_regex(pc.utf8_trim(cells, "[], \n"), r"[,\s]+").cast(pa.list_(pa.float64()))
            return np.array(vectors_of(lists.combine_chunks(), name), dtype)
        flags = pc.if_else(pc.is_in(cells, _TRUE), "1", pc.if_else(pc.is_in(cells, _FALSE), "0", cells))
        if _first(pc.invert(pc.match_substring_regex(flags, _FLAG))) is None:  # among other numbers, `true` is no 1
            cells = flags
        if (row := _first(pc.invert(pc.match_substring_regex(cells, _NUMBER)))) is not None:
            raise InputError(
                f"{self._cell(name, row)}, which is not a number. Write plain numbers, with no unit or thousands "
                "separator, or delete the line."
            )
        values = pc.replace_substring(cells, ",", ".").cast(pa.float64()).to_numpy()
        return np.array(values, dtype).reshape(-1, 1)

    def labels(self, name: str) -> NDArray:
        cells = self._cells[name]
        return (
            super().labels(name)
            if self._is_numeric(name)
            else pc.index_in(cells, cells.unique(), skip_nulls=True).to_numpy()
        )

    def may_be_mark(self, name: str) -> bool:
        return name in self._cells

    def texts(self, name: str) -> pa.ChunkedArray | None:
        cells = self._cells[name]
        return None if pc.any(pc.match_substring_regex(cells, _NUMBER)).as_py() is not False else cells

    def require_one_decimal_mark(self, names: Sequence[str]) -> None:
        """`1,234` is 1.234 in a file of decimal commas, and 1234 in one of decimal points."""
        comma, point = self._find(names, r"^[-+\de]*,[-+\de]*$"), self._find(names, r"^[-+\de]*\.[-+\de]*$")
        if comma and point:
            raise InputError(f"{comma}, but {point}. Use one decimal mark, and no thousands separator.")
        if comma and self._delimiter != ";" and not self._find(names, r"^[-+\de]*,[-+\de]*$", _COULD_BE_THOUSANDS):
            raise InputError(f"{comma}, where the comma may mark decimals or thousands. Use decimal points.")

    def _find(self, names: Sequence[str], pattern: str, unless: str = "^$") -> str | None:
        for name in names:
            cells = self._cells[name]
            found = pc.and_not(pc.match_substring_regex(cells, pattern), pc.match_substring_regex(cells, unless))
            if (row := _first(found)) is not None:
                return self._cell(name, row)
        return None

    def _cell(self, name: str, row: int) -> str:
        return f"`{name}` is `{self._cells[name][row].as_py()[:40]}` in {self.place(row)}"

    def _is_numeric(self, name: str) -> bool:
        return _first(pc.invert(pc.match_substring_regex(self._cells[name], _NUMBER))) is None


def _tidied(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), "\N{MINUS SIGN}", "-")
    return pc.if_else(pc.is_in(cells, _BLANKS), None, cells)


def _first(found: pa.ChunkedArray) -> int | None:
    row = pc.index(found, True).as_py()
    return row if row >= 0 else None
