"""Estimates as marks in a panel."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from twbr_analysis.estimates import Estimate
from twbr_analysis.figures.looks import BLUE, VERMILION, Look
from twbr_analysis.metrics import Metric

Side = Literal["x", "y"]

PLAIN = Look(BLUE, "o", "-")
FAILURE: dict[str, Any] = {
    "marker": "x",
    "color": VERMILION,
    "markeredgewidth": 1.5,
    "linestyle": "none",
    "zorder": 2.5,
}
STEPS = "Steps on the target"


def draw_rows(axes: Axes, estimates: Sequence[Estimate | None], looks: Sequence[Look] | None = None) -> None:
    """A row for each estimate: its mean and its interval."""
    for row, (estimate, look) in enumerate(zip(estimates, looks or [PLAIN] * len(estimates), strict=True)):
        if estimate:
            points = [estimate.mean, estimate.lower, estimate.upper]
            axes.plot(np.array(points, float), [row] * 3, markevery=[0], **look.line)


def draw_seeds(axes: Axes, estimates: Sequence[Estimate | None]) -> None:
    seeds = [(value, row) for row, estimate in enumerate(estimates) if estimate for value in estimate.values]
    axes.plot(*zip(*seeds, strict=True), "|", color="#777777", markersize=7, zorder=1.5)


def frame(axes: Axes, side: Side, metric: Metric, estimates: Sequence[Estimate | None]) -> None:
    """Keeps the seeds legible where an interval from two or three of them is many times their range."""
    values = [value for estimate in estimates if estimate for value in estimate.values]
    if metric.limits == (0, 1):
        as_shares(axes, side)
    elif values and (reach := np.ptp(values) / 2):
        low, high = axes.get_xlim() if side == "x" else axes.get_ylim()
        axes.set(**{f"{side}lim": (max(low, min(values) - reach), min(high, max(values) + reach))})


def as_shares(axes: Axes, side: Side) -> None:
    axes.set(**{f"{side}lim": (-0.05, 1.05), f"{side}ticks": [0, 0.5, 1]})
    (axes.xaxis if side == "x" else axes.yaxis).set_major_formatter(PercentFormatter(1, decimals=0))
