"""Tables as people read them, and as files. Users' text stays text in each."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twbr_analysis.tables.table import ENDS, Table
from twbr_analysis.wording import number, percent

_HEADINGS = {
    "shift_level": "Level",
    "floor_violated": "Violation probability",
    "worst_violated": "Worst policy below the floor",
    "td_drift": "TD drift",
    "td_drift_admitted": "TD drift, admitted rows",
    "iqm": "Interquartile mean",
}
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "[": "{[}",  # after a line's end, LaTeX would read it or a star as an option
    "*": "{*}",
    "-": "{-}",  # two would join into a dash
}


@dataclass(frozen=True)
class Column:
    heading: str
    is_number: bool
    entries: Sequence[tuple[str, str]]  # a value, and its interval or nothing


def columns_of(frame: pd.DataFrame, shares: Collection[str]) -> list[Column]:
    """Each estimate as one column. Those with no value in any row are left out."""
    ends = {f"{name}{end}" for name in frame for end in ENDS}
    names = [str(name) for name in frame if name not in ends and frame[name].notna().any()]
    return [_column(frame, name, percent if name in shares else number) for name in names]


def as_csv(table: Table) -> str:
    """A spreadsheet would run text that starts like a formula, so such text gets a leading apostrophe."""
    return table.frame.map(_defuse).to_csv(index=False, lineterminator="\r\n")


def as_latex(table: Table) -> str:
    columns = columns_of(table.frame, table.shares)
    rows = zip(
        *([_latex_entry(*entry, column.is_number) for entry in column.entries] for column in columns), strict=True
    )
    lines = [
        f"% {_escape(table.title)}. Needs the booktabs package.",
        f"\\begin{{tabular}}{{{''.join('r' if column.is_number else 'l' for column in columns)}}}",
        r"\toprule",
        " & ".join(_escape(column.heading) for column in columns) + r" \\",
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _column(frame: pd.DataFrame, name: str, write: Callable[[float], str]) -> Column:
    heading = _HEADINGS.get(name, name.replace("_", " ").capitalize())
    texts = [_text(value, "{:g}".format if name == "shift_level" else write) for value in frame[name]]
    intervals = [""] * len(texts)
    if f"{name}{ENDS[0]}" in frame:
        ends = zip(texts, *(frame[f"{name}{end}"] for end in ENDS), strict=True)
        intervals = [_interval(lower, upper, write) if text else "" for text, lower, upper in ends]
    return Column(heading, frame[name].dtype.kind in "if", list(zip(texts, intervals, strict=True)))


def _text(value: Any, write: Callable[[float], str]) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return write(value) if isinstance(value, float) else str(value)


def _interval(lower: float, upper: float, write: Callable[[float], str]) -> str:
    if np.isnan(lower):
        return "too few for an interval"
    return "no spread" if lower == upper else f"{write(lower)} to {write(upper)}"


def _defuse(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and re.match(r"[\t\r]|\s*[=+\-@]", value) else value


def _latex_entry(value: str, interval: str, is_number: bool) -> str:
    text = _escape(f"{value} ({interval})" if interval else value)
    return text.replace("{-}", "$-$") if is_number else text


def _escape(text: str) -> str:
    return "".join(_LATEX.get(character, character) if character.isprintable() else " " for character in text)
