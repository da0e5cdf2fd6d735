"""What the batch commands' messages share."""

import textwrap
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

_WIDTH = 100
_MOST_LISTED = 10


class Message(NamedTuple):
    facts: dict[str, Any]  # what `--json` prints
    text: str


def paragraphs(*parts: str) -> str:
    """A part of one line is wrapped, and an empty one is left out."""
    wrap = textwrap.TextWrapper(_WIDTH, break_long_words=False, break_on_hyphens=False).fill
    return "\n\n".join(part if "\n" in part else wrap(part) for part in parts if part)


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in rows)


def listed(problems: Sequence[str]) -> str:
    more = [f"... and {len(problems) - _MOST_LISTED} more."] if len(problems) > _MOST_LISTED else []
    return "\n".join(f"  {line}" for line in (*problems[:_MOST_LISTED], *more))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def numbered(numbers: Iterable[int]) -> str:
    """As in `episodes 3, 7 to 9`."""
    ordered = sorted(numbers)
    runs = [[number for _, number in run] for _, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])]
    parts = [f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs]
    return f"episode{'s' * (len(ordered) > 1)} {', '.join(parts)}"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def approximate_caveat(bound: str) -> str:
    return f"The bound ({bound}) is approximate here: it cannot see a rare failure that the episodes missed."


def passed_how(*, certified: bool) -> str:
    """Of a deployed candidate."""
    return "which is certified" if certified else "which passed an approximate bound and is NOT CERTIFIED"
