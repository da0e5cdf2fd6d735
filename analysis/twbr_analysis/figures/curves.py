"""Curves over the budget: the deployed and the played return, the admit rate and the TD drift."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from twbr_analysis.cells import Cell
from twbr_analysis.curves import RETURN, Band, Curve, mean_curve
from twbr_analysis.figures.chart import Chart
from twbr_analysis.figures.looks import Look, assign_looks, batches, part_title
from twbr_analysis.figures.marks import STEPS, as_shares
from twbr_analysis.keys import group
from twbr_analysis.metrics import ADMIT_RATE, DIAGNOSTICS, PLAYED_RETURN, Metric
from twbr_analysis.played import played_curve, played_episodes
from twbr_analysis.study import Study
from twbr_analysis.wording import INTERVAL
from twbr_rllib.records.rows import Status

Curves = Mapping[str, Curve]
Looks = Mapping[str, Look]

_FLOOR: dict[str, Any] = {"color": "black", "linestyle": (0, (1, 1.5)), "linewidth": 1}
_FEWEST_FOR_A_BAND = 5  # with fewer seeds it would fill the plot, so the seeds themselves are drawn
_LINES = (
    f"Thick lines are means of the finished runs, with a pointwise {INTERVAL} from {_FEWEST_FOR_A_BAND} seeds on; "
    "with fewer, thin lines are the seeds."
)


def learning_charts(study: Study) -> Iterator[Chart]:
    caption = (
        "The return of the deployed policy, which under a gate changes only when a candidate passes. "
        f"{_LINES} The floor is the best prior's return less epsilon, averaged over the runs."
    )
    curves = study.curves[RETURN]
    for task, title, conditions, looks in _parts(study, partial(_is_recorded, [curves])):
        panels = [partial(_returns, cells, curves, looks) for cells in conditions]
        legend: dict[str, Artist] = {arm: look.handle() for arm, look in looks.items()}
        legend["floor"] = Line2D([], [], **_FLOOR)
        if any(_unfinished(cell, curves) for cells in conditions for cell in cells):
            legend["an unfinished run ends"] = Line2D([], [], color="black", marker="x", linewidth=0.7)
        yield Chart("curves", title, caption, panels, 2 if len(panels) in (2, 4) else 3, task, legend)


def played_charts(study: Study) -> Iterator[Chart]:
    caption = (
        "What the target earned: the mean return of the episodes that ended in each twentieth of the budget, whether "
        f"a prior, the deployed policy or a candidate played them. A failed episode is charged. {_LINES}"
    )
    for task, title, conditions, looks in _parts(study, study.has_episodes):
        panels = [partial(_played, cells, looks) for cells in conditions]
        legend: dict[str, Artist] = {arm: look.handle() for arm, look in looks.items()}
        legend["floor"] = Line2D([], [], **_FLOOR)
        columns = 2 if len(panels) in (2, 4) else 3
        yield Chart("played", f"All episodes played on {title}", caption, panels, columns, task, legend)


def diagnostic_charts(study: Study) -> Iterator[Chart]:
    caption = (
        "Means of the finished runs, at every twentieth of the budget. TD drift is the mean squared TD error on "
        "offline rows. Naive replay fits those rows, so its drift can be the lower."
    )
    recorded = [study.curves[metric.column] for metric in DIAGNOSTICS]
    for task, title, conditions, looks in _parts(study, partial(_is_recorded, recorded)):
        own = [cell for cells in conditions for cell in cells]
        shown = [
            (metric, curves)
            for metric, curves in zip(DIAGNOSTICS, recorded, strict=True)
            if any(_is_recorded([curves], cell) for cell in own)
        ]
        panels = [partial(_diagnostic, cells, *each, looks) for cells in conditions for each in shown]
        legend = {arm: look.handle() for arm, look in looks.items()}
        yield Chart("diagnostics", title, caption, panels, len(shown) if shown[1:] else 3, task, legend)


def _parts(study: Study, is_shown: Callable[[Cell], bool]) -> Iterator[tuple[str, str, list[list[Cell]], Looks]]:
    """For each task and batch of arms: a title, the cells of each condition, and the arms' looks."""
    for task, cells in study.tasks.items():
        if cells := list(filter(is_shown, cells)):
            parts = batches([cell.arm for cell in cells], study.methods)
            for index, arms in enumerate(parts):
                conditions = group((cell for cell in cells if cell.arm in arms), lambda cell: cell.condition)
                yield task, part_title(task, index, len(parts)), conditions, assign_looks(arms)


def _is_recorded(recorded: Sequence[Curves], cell: Cell) -> bool:
    return any(run in curves for curves in recorded for run in cell.runs["run_id"])


def _returns(cells: Sequence[Cell], curves: Curves, looks: Looks, axes: Axes) -> None:
    for index, cell in enumerate(cells):
        look, unfinished = looks[cell.arm], _unfinished(cell, curves)
        finished = [curves[run] for run in cell.finished["run_id"] if run in curves]
        thin = unfinished + (finished if 1 < len(finished) < _FEWEST_FOR_A_BAND else [])
        axes.add_collection(LineCollection(list(map(_stairs, thin)), colors=look.colour, linewidths=0.6, alpha=0.4))
        axes.plot([each.steps[-1] for each in unfinished], [each.values[-1] for each in unfinished], "x", c=look.colour)
        if finished:
            band = mean_curve(finished, RETURN, cell.longest_budget)
            _draw_mean(axes, band, look, index, has_band=len(finished) >= _FEWEST_FOR_A_BAND)
    _draw_floor(axes, cells)
    _label(axes, cells, "Deployed return")


def _played(cells: Sequence[Cell], looks: Looks, axes: Axes) -> None:
    """Episodes are read here, so a figure that is left out costs nothing."""
    for index, cell in enumerate(cells):
        look, runs = looks[cell.arm], (played_episodes(cell, seed) for seed in cell.finished.index)
        if curves := [played_curve(episodes, cell.longest_budget) for episodes in runs if len(episodes)]:
            thin = [np.column_stack([c.steps, c.values]) for c in curves if 1 < len(curves) < _FEWEST_FOR_A_BAND]
            axes.add_collection(LineCollection(thin, colors=look.colour, linewidths=0.6, alpha=0.4))
            band = mean_curve(curves, PLAYED_RETURN.column, cell.longest_budget)
            _draw_mean(axes, band, look, index, has_band=len(curves) >= _FEWEST_FOR_A_BAND)
    _draw_floor(axes, cells)
    _label(axes, cells, "Played return")


def _draw_floor(axes: Axes, cells: Sequence[Cell]) -> None:
    if floors := [floor for cell in cells for floor in cell.runs["floor"].dropna()]:
        axes.axhline(float(np.mean(floors)), **_FLOOR)


def _diagnostic(cells: Sequence[Cell], metric: Metric, curves: Curves, looks: Looks, axes: Axes) -> None:
    for index, cell in enumerate(cells):
        shown = cell.finished if len(cell.runs) > 1 else cell.runs  # a lone run has no mean to distort
        if own := [curves[run] for run in shown["run_id"] if run in curves]:
            _draw_mean(axes, mean_curve(own, metric.column, cell.budget), looks[cell.arm], index, has_band=False)
    _label(axes, cells, metric.heading)
    if metric == ADMIT_RATE:
        as_shares(axes, "y")
    else:
        axes.set_ylim(bottom=0)


def _draw_mean(axes: Axes, band: Band, look: Look, index: int, *, has_band: bool) -> None:
    stride, drawn = len(band.steps) // 5, np.flatnonzero(np.isfinite(band.mean))[::-1].tolist()
    marks = drawn[index * stride // 6 :: stride] or drawn[:1]  # staggered, so that none hides another
    axes.plot(band.steps, band.mean, linewidth=1.6, markevery=marks, zorder=3, **look.line)
    if has_band:
        axes.fill_between(band.steps, band.lower, band.upper, color=look.colour, alpha=0.13, linewidth=0)


def _unfinished(cell: Cell, curves: Curves) -> list[Curve]:
    return [curves[run] for run in cell.runs.loc[cell.runs["status"] != Status.FINISHED, "run_id"] if run in curves]


def _stairs(curve: Curve) -> np.ndarray:
    return np.column_stack([curve.steps.repeat(2)[1:], curve.values.repeat(2)[:-1]])


def _label(axes: Axes, cells: Sequence[Cell], quantity: str) -> None:
    title = f"Shift level {cells[0].level:g}" if cells[0].labels.condition["shift.kind"] else ""
    axes.set(title=title, xlabel=STEPS, ylabel=quantity, xlim=(0, 1.03 * max(cell.longest_budget for cell in cells)))
