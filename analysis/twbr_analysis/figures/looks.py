"""Telling lines apart: never by colour alone, and never too many in one plot."""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.lines import Line2D

# From the colour-blind-safe palettes of Okabe and Ito, and of Paul Tol.
BLUE, GREY, VERMILION = "#0072B2", "#555555", "#D55E00"
MOST_LINES = 6


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str
    dashes: Any

    @property
    def line(self) -> dict[str, Any]:
        return {"color": self.colour, "marker": self.marker, "linestyle": self.dashes, "markersize": 5.5}

    def handle(self) -> Line2D:
        return Line2D([], [], **self.line)


_USUAL = {"twbr": Look(BLUE, "o", "-"), "online_only": Look(GREY, "s", "--"), "naive": Look(VERMILION, "D", "-.")}
_OTHERS = (
    Look("#009E73", "^", (0, (1, 1))),
    Look("#CC79A7", "v", (0, (6, 1.5))),
    Look("#E69F00", "P", (0, (4, 1, 1, 1, 1, 1))),
    Look("#332288", "X", (0, (2, 2))),
    Look("#56B4E9", "<", (0, (8, 1, 3, 1))),
    Look("#882255", ">", (0, (1, 2.5))),
)


def assign_looks(names: Sequence[str]) -> dict[str, Look]:
    """For one batch. The three usual methods look the same in every figure, deep or linear."""
    usual, others = dict(_USUAL), itertools.cycle(_OTHERS)
    stems = {name: name.removesuffix("_linear") for name in names}
    return {name: usual.pop(stem) if stem in usual else next(others) for name, stem in stems.items()}


def batches(names: Sequence[str], references: Collection[str]) -> list[list[str]]:
    """Lines for one plot each. Where there are too many for one, the first reference is repeated in each."""
    ordered = sorted(dict.fromkeys(names), key=lambda name: (name not in references, name not in _USUAL))
    if len(ordered) <= MOST_LINES:
        return [ordered]
    repeated = ordered[:1] if ordered[0] in references else []
    rest = ordered[len(repeated) :]
    size = math.ceil(len(rest) / math.ceil(len(rest) / (MOST_LINES - len(repeated))))
    return [repeated + rest[start : start + size] for start in range(0, len(rest), size)]


def part_title(title: str, index: int, parts: int) -> str:
    return f"{title} ({index + 1} of {parts})" if parts > 1 else title
