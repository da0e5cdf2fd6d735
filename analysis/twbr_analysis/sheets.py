"""A small table that a user typed, or saved from a spreadsheet as CSV."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from twbr_rllib.errors import InputError

MOST_BYTES = 10**7
_DELIMITERS = ",;\t|"
_WORDS = ("task", "method", "source")
_BLANKS = ("", "-", "n/a", "na", "nan")
_WITH_A_MARK = re.compile(r"\W?\d+([.,])\d+")
_COULD_BE_THOUSANDS = re.compile(r"\W?[1-9]\d{0,2}([.,])\d{3}")

Spellings = Mapping[str, Sequence[str]]  # of each column's name


@dataclass(frozen=True)
class SheetRow:
    place: str
    cells: dict[str, str]
    decimal_marks: set[str]  # those that the file uses beyond doubt

    def text(self, column: str) -> str:
        if not self.cells[column]:
            raise InputError(f"{self.place} has no `{column}`. Fill it in on every line.")
        return self.cells[column]

    def number(self, column: str) -> float | None:
        """None for an empty cell."""
        if (text := self.cells.get(column, "").replace("\N{MINUS SIGN}", "-")).lower() in _BLANKS:
            return None
        found = f"{self.place} has the {column} `{text}`"
        if (doubtful := _COULD_BE_THOUSANDS.fullmatch(text)) and self.decimal_marks != {doubtful[1]}:
            raise InputError(f"{found}, whose mark may be for decimals or thousands. Drop it, or add a fourth decimal.")
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(f"{found}. Write one plain number, with no ± and no thousands separator.")
        return value


def read_sheet(path: Path, optional: Spellings | None = None, **needed: Sequence[str]) -> list[SheetRow]:
    """The rows under the first line that names the needed columns, in any letter case and with any usual separator."""
    text, spellings = _text_of(path), {**needed, **(optional or {})}
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [" ".join(cell.split()) for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise InputError(f"{path} is not CSV: {error}. Save it as CSV UTF-8.") from error
        for index, (_, header) in enumerate(lines):
            names = [" ".join(cell.lower().replace("_", " ").split()) for cell in header]
            places = {column: [at for at, name in enumerate(names) if name in one] for column, one in spellings.items()}
            if all(places[column] for column in needed):
                return _rows(path, lines[index + 1 :], header, {key: at for key, at in places.items() if at}, delimiter)
    raise InputError(f"No line of {path} names the columns {', '.join(needed)}. Add such a header, and save it as CSV.")


def _rows(
    path: Path, lines: list[tuple[int, list[str]]], header: list[str], places: dict[str, list[int]], delimiter: str
) -> list[SheetRow]:
    if repeated := [column for column, at in places.items() if len(at) > 1]:
        raise InputError(f"{path} has more than one column for `{repeated[0]}`. Keep one.")
    lines = [(number, cells) for number, cells in lines if any(cells) and cells != header]
    if not lines:
        raise InputError(f"{path} has a header, but no rows.")
    rows = {}
    for number, cells in lines:
        if any(cells[len(header) :]):
            raise InputError(f"Line {number} of {path} has more cells than the header. Quote a cell with a separator.")
        rows[number] = {key: cells[at] if at < len(cells) else "" for key, [at] in places.items()}
    numbers = [cell for row in rows.values() for key, cell in row.items() if key not in _WORDS]
    found = (_WITH_A_MARK.fullmatch(cell) for cell in numbers if not _COULD_BE_THOUSANDS.fullmatch(cell))
    marks = {each[1] for each in found if each} or (set() if delimiter == ";" else {"."})
    return [SheetRow(f"Line {number} of {path}", row, marks) for number, row in rows.items()]


def _text_of(path: Path) -> str:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is over the limit of {MOST_BYTES:,} bytes for a table of scores.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
