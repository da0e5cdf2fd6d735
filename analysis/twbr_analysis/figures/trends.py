"""The metric and the admit rate against one setting, such as the shift's level."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from twbr_analysis.cells import Cell, number_of
from twbr_analysis.figures.style import Look, Picture, finish
from twbr_analysis.labels import Settings, group, is_within, name_of, pick, text_of, varying
from twbr_analysis.metrics import ADMIT_RATE, Metric


def draw_trends(cells: Sequence[Cell], metric: Metric, by: str, looks: Mapping[str, Look]) -> list[Picture]:
    """A figure for each condition that is left once `by` is on the axis."""
    panels = group(cells, lambda cell: _name_without(cell.labels.condition, by))
    return [_draw_panel(alike, list(dict.fromkeys([metric, ADMIT_RATE])), by, looks) for alike in panels]


def _name_without(label: Settings, by: str) -> str:
    return name_of({key: value for key, value in label.items() if key == "method" or not is_within(key, by)})


def _draw_panel(cells: Sequence[Cell], metrics: Sequence[Metric], by: str, looks: Mapping[str, Look]) -> Picture:
    ticks, numeric = _ticks(cells, by)
    series = group(sorted(cells, key=lambda cell: ticks[cell]), lambda cell: _name_without(cell.labels.arm, by))
    places = sorted(set(ticks.values()))
    spacing = min(np.diff([place for place, _ in places]), default=1)
    nudges = np.linspace(-0.07, 0.07, len(series) + 2)[1:-1] * spacing  # so that intervals do not hide each other
    figure = Figure(figsize=(10, 3.6))
    legend: dict[str, Artist] = {}
    for axes, metric in zip(figure.subplots(1, len(metrics), squeeze=False)[0], metrics, strict=True):
        for line, nudge in zip(series, nudges, strict=True):
            look = looks[line[0].arm] if numeric else replace(looks[line[0].arm], dashes="none")
            points = {ticks[cell][0] + nudge: cell for cell in line}
            legend[_name_without(line[0].labels.arm, by)] = _draw_line(axes, points, metric, look)
        _frame(axes, cells, metric)
        axes.set_xticks([place for place, _ in places], [textwrap.fill(text, 16) for _, text in places])
        axes.set(xlabel=by, xlim=(places[0][0] - spacing / 4, places[-1][0] + spacing / 4))
    return finish(figure, _name_without(cells[0].labels.condition, by) or "All runs", legend)


def _ticks(cells: Sequence[Cell], by: str) -> tuple[dict[Cell, tuple[float, str]], bool]:
    """Each cell's place and text on the axis, and whether the places are numbers rather than categories."""
    numbers = {cell: number for cell in cells if (number := number_of(cell.labels.settings.get(by))) is not None}
    if len(numbers) == len(cells):
        return {cell: (number, f"{number:g}") for cell, number in numbers.items()}, True
    keys = [key for key in varying(cell.labels.settings for cell in cells) if is_within(key, by)] or [by]
    texts = {cell: ", ".join(map(text_of, pick(cell.labels.settings, keys).values())) for cell in cells}
    categories = list(dict.fromkeys(texts.values()))
    return {cell: (categories.index(text), text) for cell, text in texts.items()}, False


def _draw_line(axes: Axes, points: Mapping[float, Cell], metric: Metric, look: Look) -> Line2D:
    estimates = {x: metric.estimate(cell.finished) for x, cell in points.items()}
    for x, estimate in estimates.items():
        if estimate:
            axes.plot([x] * len(estimate.values), estimate.values, ".", color=look.colour, markersize=7, alpha=0.5)
        if estimate and estimate.lower is not None and estimate.upper is not None:
            axes.vlines(x, estimate.lower, estimate.upper, color=look.colour, linewidth=1.2)
    means = [estimate.mean if estimate else np.nan for estimate in estimates.values()]
    [line] = axes.plot(list(points), means, color=look.colour, marker=look.marker, linestyle=look.dashes, markersize=6)
    return line


def _frame(axes: Axes, cells: Sequence[Cell], metric: Metric) -> None:
    """Keeps the seeds legible where an interval from two or three of them is many times their range."""
    axes.set_ylabel(metric.title.capitalize())
    values = [value for cell in cells if (estimate := metric.estimate(cell.finished)) for value in estimate.values]
    if not values:
        axes.text(0.5, 0.5, "not measured in any finished run", ha="center", transform=axes.transAxes)
        axes.set_yticks([])
    elif metric == ADMIT_RATE:
        axes.set_ylim(-0.05, 1.05)
    elif reach := np.ptp(values) / 2:
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, min(values) - reach), min(top, max(values) + reach))
