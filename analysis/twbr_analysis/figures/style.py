"""The look that all figures share."""

import io
import textwrap
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.figure import Figure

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
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}


@dataclass(frozen=True)
class Picture:
    title: str
    png: bytes


def styled(*changes: dict[Any, Any]) -> AbstractContextManager[None]:
    return matplotlib.style.context(["default", _STYLE, *changes])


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
