"""The look that all figures share."""

import io
import itertools
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from twbr_analysis.cells import Cell
from twbr_analysis.labels import group

# From the colour-blind-safe palettes of Okabe and Ito, and of Paul Tol.
_METHOD_COLOURS = {"twbr": "#0072B2", "online_only": "#555555", "naive": "#D55E00"}
_OTHER_COLOURS = ("#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#882255", "#999933")
_MARKERS = "osD^vP<X>"
_DASHES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)))

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a `$` in a user's name is a dollar sign
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#ebebeb",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "figure.constrained_layout.use": True,
}


@dataclass(frozen=True)
class Picture:
    title: str
    png: bytes


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str
    dashes: Any


def styled() -> AbstractContextManager[None]:
    return matplotlib.style.context(["default", _STYLE])


def assign_looks(cells: Sequence[Cell]) -> dict[str, Look]:
    """For each arm: its method's colour, with a marker and dashes that tell it from the arms that share the colour."""
    others = sorted({cell.method for cell in cells} - set(_METHOD_COLOURS))
    colours = _METHOD_COLOURS | dict(zip(others, itertools.cycle(_OTHER_COLOURS)))
    arms = {cell.arm: colours[cell.method] for cell in cells}
    markers = dict(zip(arms, itertools.cycle(_MARKERS)))
    return {
        arm: Look(arms[arm], markers[arm], dashes)
        for alike in group(arms, arms.get)
        for arm, dashes in zip(alike, itertools.cycle(_DASHES))
    }


def finish(figure: Figure, title: str, legend: Mapping[str, Artist]) -> Picture:
    """Adds the title and the legend, and grows the figure so that neither squeezes the axes."""
    width = figure.get_figwidth()
    columns = max(1, min(len(legend), int(13 * width) // (max(map(len, legend), default=0) + 8)))
    heading = textwrap.wrap(title, int(9 * width))
    labels = [textwrap.fill(label, int(11 * width)) for label in legend]
    lines = sum(label.count("\n") + 1 for label in labels)
    figure.set_figheight(figure.get_figheight() + 0.22 * (len(heading) + lines / columns))
    figure.suptitle("\n".join(heading), fontweight="bold")
    if legend:
        figure.legend(legend.values(), labels, loc="outside lower center", ncols=columns)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=150, metadata={"Software": None})
    return Picture(title, png.getvalue())
