"""The account's balance along the budget, with a panel for each gated cell."""

import textwrap
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from twbr_analysis.cells import Cell
from twbr_analysis.curves import BALANCE, FAILURES_SO_FAR, Curve
from twbr_analysis.figures.chart import Chart
from twbr_analysis.figures.looks import BLUE, GREY
from twbr_analysis.figures.marks import FAILURE, STEPS
from twbr_analysis.study import Study

_CAPTION = (
    "Each line is one run's balance after each iteration: the allowance, plus what its episodes have earned above the "
    "floor. A candidate may start an episode only while the balance could absorb a total loss, so only the deployed "
    "policy's own episodes can take it below zero."
)
_BALANCE: dict[str, Any] = {"color": BLUE, "linewidth": 1.1, "alpha": 0.8}
_ALLOWANCE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 0.7}
_ZERO: dict[str, Any] = {"color": "black", "linewidth": 1}
_NAME_LENGTH = 44


def balance_charts(study: Study) -> Iterator[Chart]:
    balances, failures = study.curves[BALANCE], study.curves[FAILURES_SO_FAR]
    legend = {
        "a run's balance": Line2D([], [], **_BALANCE),
        "its allowance": Line2D([], [], **_ALLOWANCE),
        "zero": Line2D([], [], **_ZERO),
        "an episode failed": Line2D([], [], **FAILURE),
    }
    for task, all_cells in study.tasks.items():
        if cells := [cell for cell in all_cells if any(run in balances for run in cell.runs["run_id"])]:
            panels = [partial(_balances, cell, balances, failures) for cell in cells]
            columns, names = 2 if len(cells) in (2, 4) else 3, list(map(_name, cells))
            yield Chart("balance", f"The account on {task}", _CAPTION, panels, columns, task, legend, panel_names=names)


def _name(cell: Cell) -> str:
    level = f", shift level {cell.level:g}" if cell.labels.condition["shift.kind"] else ""
    return textwrap.fill(cell.arm + level, _NAME_LENGTH, max_lines=3)


def _balances(cell: Cell, balances: Mapping[str, Curve], failures: Mapping[str, Curve], axes: Axes) -> None:
    own = {run: balances[run] for run in cell.runs["run_id"] if run in balances}
    axes.add_collection(LineCollection([np.column_stack([c.steps, c.values]) for c in own.values()], **_BALANCE))
    ends = np.array([(curve.steps[-1], curve.values[-1]) for curve in own.values()])
    axes.plot(*ends.T, ".", color=BLUE)  # or a run with one row would not show
    failed = [point for run, curve in own.items() if run in failures for point in _failed(curve, failures[run])]
    axes.plot(*np.reshape(failed, (-1, 2)).T, **FAILURE)
    right = 1.03 * cell.longest_budget
    axes.hlines(cell.runs["allowance"].dropna(), 0, right, zorder=1.5, **_ALLOWANCE)
    axes.plot([0, right], [0, 0], zorder=1.5, **_ZERO)
    axes.set(xlabel=STEPS, ylabel="Balance", xlim=(0, right))


def _failed(balance: Curve, failures: Curve) -> Iterator[tuple[float, float]]:
    """The priors can fail before the account opens, and those failures lie where it does."""
    steps = np.maximum(failures.steps[np.diff(failures.values, prepend=0) > 0], balance.steps[0])
    return zip(steps, balance.at(steps), strict=True)
