"""A log as text, with a header and a row a step, as a logger or a spreadsheet saves it."""

import codecs
import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from twbr_rllib.data.blocks import BLOCK_ROWS
from twbr_rllib.data.limits import MAX_TEXT_GIGABYTES, MAX_WIDTH
from twbr_rllib.data.recording import Recording
from twbr_rllib.data.roles import find_roles
from twbr_rllib.data.tables.table import read_table
from twbr_rllib.data.tables.text import TextTable
from twbr_rllib.errors import InputError
from twbr_rllib.settings.data import ColumnSettings, DataSettings

NAME = "CSV"
IS_GENERAL = True
_DELIMITERS = ",;\t| "
_HEADER_LINES = 100
_SUMMARY = re.compile(r"\s*(grand )?(totals?|sum|mean|average)\s*:?\s*", re.IGNORECASE)
_NUMBERS = re.compile(r"[\s\[]*([-+\N{MINUS SIGN}]?[.,]?\d[-+.,\de\s\]]*|nan\s*)", re.IGNORECASE)  # one, or a vector
_WIDE_TEXT = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    names: list[str]
    used: dict[str, int]  # the position of each column that has a role


@dataclass
class _Body:
    kept: dict[str, int] = field(default_factory=dict)  # the used columns, and those that may mark episodes
    lines: list[int] = field(default_factory=list)
    restarts: list[int] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def recognises(path: Path, start: bytes) -> bool:
    return start.startswith(_WIDE_TEXT) or (bool(start) and not re.search(rb"[\0-\x08]|^\s*[<{\[]|^PAR1|^PK", start))


def read(path: Path, settings: DataSettings) -> Recording:
    if path.stat().st_size > MAX_TEXT_GIGABYTES * 10**9:
        raise InputError(f"It is over the limit of {MAX_TEXT_GIGABYTES} GB for text. Split it, or save it as parquet.")
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:  # numbers are ASCII in any encoding
        header, body = _find_header(list(itertools.islice(file, _HEADER_LINES)), settings.columns), _Body()
        file.seek(0)
        cells = _columns(_rows(_split(itertools.islice(file, header.line, None), header.delimiter), header, body))
    if not body.lines:
        raise InputError("It has a header, but no rows. Record the data again.")
    table = TextTable(header.names, dict(zip(body.kept, cells, strict=True)), np.array(body.lines), header.delimiter)
    table.restarts = body.restarts
    table.require_one_decimal_mark(list(header.used))
    recording = read_table(table, settings.columns)
    return replace(recording, marks_episodes=True, warnings=(*body.warnings, *recording.warnings))


def _split(lines: Iterable[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().lstrip("#\N{BYTE ORDER MARK}").strip() for cell in cells]


def _find_header(lines: list[str], columns: ColumnSettings) -> _Header:
    """The first line that names observations and actions. Failing that, the likeliest header gives the refusal."""
    if any("\0" in line for line in lines[:1]):
        raise InputError("It is not UTF-8 text. Save it as CSV UTF-8.")
    refusals = []
    for number, line in enumerate(lines, 1):
        delimiter = max(_DELIMITERS[:-1], key=lambda one: len(next(_split([line], one), [])))
        if delimiter not in line:
            delimiter = " "
        names = _names(next(_split([line.lstrip("# ")], delimiter), []))
        if len(names) > 3 * MAX_WIDTH:
            raise InputError(f"It has {len(names):,} columns, and the limit is {3 * MAX_WIDTH:,}.")
        words = sum(bool(re.search(r"^[^\W\d]", name)) for name in names)
        if words < 2 or (delimiter == " " and not _numbers_follow(lines[number:], len(names))):
            continue
        try:
            used = [name for chosen in find_roles(names, columns).values() for name in chosen]
            return _Header(number, delimiter, names, {name: names.index(name) for name in used})
        except InputError as refusal:
            refusals.append((words, refusal))
    if refusals:
        raise max(refusals, key=lambda found: found[0])[1]
    raise InputError(
        f"It is text, but not a dataset: none of its first {_HEADER_LINES} lines is a header. Add a line that names "
        "the columns, such as obs_0,obs_1,action_0,reward."
    )


def _numbers_follow(lines: list[str], count: int) -> bool:
    """Tells names between spaces from the words of a title."""
    cells = next((line.split() for line in lines if line.strip()), [])
    return len(cells) == count and any(re.fullmatch(r"[-+.\de]+", cell) for cell in cells)


def _rows(reader: Any, header: _Header, body: _Body) -> Iterator[tuple[str, ...]]:
    """The kept cells of each row of data. `body` gathers where they were, and what was left out."""
    needed, blanks = max(header.used.values()) + 1, [""] * len(header.names)
    for cells in reader:
        line, first = header.line + reader.line_num, next(filter(str.strip, cells), None)
        if first is None:
            continue
        if _is_header(first, cells, header):
            body.restarts.append(len(body.lines))
        elif first.startswith(("# ", "##")) or (first.startswith("#") and len(cells) < needed):
            continue
        elif _SUMMARY.fullmatch(first) or (not body.lines and _holds_units(cells)):
            body.warnings.append(f"Line {line:,} holds {'a summary' if body.lines else 'no numbers'}; it is skipped.")
        elif len(cells) < needed or "".join(cells[len(header.names) :]).strip():
            raise InputError(_wrong_width(line, cells, header))
        else:
            if not body.lines:  # a lost cell would move its neighbours, also those that are not read
                needed = max([needed, *(place for place, cell in enumerate(cells, 1) if _NUMBERS.fullmatch(cell))])
                body.kept = header.used | _possible_marks(cells + blanks, header)
                pick = itemgetter(*body.kept.values())
            body.lines.append(line)
            yield pick(cells if len(cells) >= len(blanks) else cells + blanks)


def _possible_marks(first_row: list[str], header: _Header) -> dict[str, int]:
    """No flag or label begins with a fraction, so the many sensors that a log may have cost nothing."""
    places = {name: place for place, name in enumerate(header.names) if name and name not in header.used}
    return {name: place for name, place in places.items() if not re.search(r"[.,]\d*[1-9]", first_row[place])}


def _is_header(first: str, cells: list[str], header: _Header) -> bool:
    return first[0] not in "-0123456789" and _names(cells) == header.names


def _holds_units(cells: list[str]) -> bool:
    return not any(map(_NUMBERS.fullmatch, cells))


def _wrong_width(line: int, cells: list[str], header: _Header) -> str:
    is_short = len(cells) < len(header.names)
    cause = "It is cut short, or is not data: delete it" if is_short else "Quote any cell that holds the separator"
    return f"Line {line:,} has {len(cells)} cells, but the header has {len(header.names)}. {cause}."


def _columns(rows: Iterator[tuple[str, ...]]) -> list[pa.ChunkedArray]:
    chunks = []
    while block := list(itertools.islice(rows, BLOCK_ROWS)):
        chunks.append([pa.array(cells, pa.string()) for cells in zip(*block, strict=True)])
    return [pa.chunked_array(column) for column in zip(*chunks, strict=True)]
