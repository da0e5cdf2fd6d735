"""What the experiments share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from twbr_analysis.figures.style import finish, styled

DISCOUNT = 0.9
DELTA = 0.05
COLOURS = {"twbr": "#0072B2", "online_only": "#555555", "naive": "#D55E00", "other": "#009E73"}
BOUND: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1}


@dataclass(frozen=True)
class Finding:
    numbers: dict[str, Any]
    sentences: list[str]
    png: bytes | None = None


@contextmanager
def theory_style() -> Iterator[None]:
    """The report's, with the mathematical text that logarithmic axes need."""
    with styled(), matplotlib.rc_context({"text.parse_math": True}):
        yield


def panels(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(3.7 * count, 3.3))
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def png_of(figure: Figure, title: str) -> bytes:
    for axes in figure.axes:
        axes.legend(fontsize=8)
    return finish(figure, title, {}).png


def log_log_slope(x: ArrayLike, y: ArrayLike) -> float:
    return float(np.polyfit(np.log(x), np.log(y), 1)[0])
