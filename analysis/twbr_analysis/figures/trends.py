"""Metrics against one setting, such as the shift's level or the threshold."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from twbr_analysis.cells import Cell
from twbr_analysis.figures.chart import Chart
from twbr_analysis.figures.looks import Look, assign_looks, batches, part_title
from twbr_analysis.figures.marks import draw_rows, draw_seeds, frame
from twbr_analysis.keys import Settings, group, is_within, number_of, pick, text_of, varying
from twbr_analysis.labels import name_of
from twbr_analysis.metrics import (
    ADMIT_RATE,
    BEST_GAIN,
    FAILURES,
    FINAL_GAIN,
    MEAN_RETURN,
    PLAYED_RETURN,
    STABILITY_GAP,
    TD_DRIFT,
    VIOLATION,
    WORST_DROP,
    Metric,
)
from twbr_analysis.study import Study
from twbr_analysis.wording import INTERVAL

Ticks = Mapping[Cell, tuple[float, str]]  # each cell's place and text on the axis

LEVEL, THRESHOLD = "shift.level", "replay.threshold"
_SHOWN = (
    PLAYED_RETURN,
    MEAN_RETURN,
    FINAL_GAIN,
    BEST_GAIN,
    FAILURES,
    STABILITY_GAP,
    WORST_DROP,
    VIOLATION,
    ADMIT_RATE,
    TD_DRIFT,
)
_CAPTION = (
    f"Means of the finished runs, with {INTERVAL}s. A bar that reaches the edge goes on beyond it, and a mean with no "
    "bar has one seed, or seeds that are all equal."
)


def trend_charts(study: Study) -> Iterator[Chart]:
    """For each condition that is left once `by` is on the axis. If `by` has one value there, the arms are rows."""
    for cells in _panels(study.cells, study.by):
        title = _name_without(cells[0].labels.condition, study.by, _is_one_task(cells)) or "All runs"
        metrics = _measured(cells, [study.metric, *_SHOWN])
        if not any(metric.better for metric in metrics):
            continue
        if len(set(ticks_of(cells, study.by).values())) > 1:
            yield from _lines("trends", title, _CAPTION, cells, metrics, study.by, study.methods)
        else:
            panels, names = [partial(_rows, cells, metric) for metric in metrics], [cell.arm for cell in cells]
            title = cells[0].condition if _is_one_task(cells) else title
            yield Chart("metrics", title, f"{_CAPTION} Ticks are seeds.", panels, 3, _task_of(cells), row_names=names)


def threshold_charts(study: Study) -> Iterator[Chart]:
    caption = f"A higher threshold admits more offline rows: less variance, and under shift more bias. {_CAPTION}"
    for alike in group(study.cells, lambda cell: cell.condition):
        methods = {cell.method for cell in alike if THRESHOLD in cell.labels.arm}
        cells = [cell for cell in alike if cell.method in methods]
        if study.by != THRESHOLD and (
            metrics := _measured(cells, [study.metric, PLAYED_RETURN, MEAN_RETURN, ADMIT_RATE, WORST_DROP])
        ):
            title = f"The threshold's trade-off on {cells[0].condition}"
            yield from _lines("threshold", title, caption, cells, metrics, THRESHOLD, study.methods)


def _panels(cells: Sequence[Cell], by: str) -> Iterator[list[Cell]]:
    """Sweeps that differ in `by` share a panel, unless two of their cells would then be one point."""
    for alike in group(cells, lambda cell: _name_without(cell.labels.condition, by, with_sweep=False)):
        ticks = ticks_of(alike, by)
        is_clear = len({(_series(cell, by), ticks[cell]) for cell in alike}) == len(alike) and by != LEVEL
        yield from [alike] if is_clear else group(alike, lambda cell: cell.labels.condition.get("sweep"))


def _lines(
    kind: str, title: str, caption: str, cells: Sequence[Cell], metrics: Sequence[Metric], by: str, first: Sequence[str]
) -> Iterator[Chart]:
    ticks = ticks_of(cells, by)
    lines = {
        _series(line[0], by): line for line in group(sorted(cells, key=ticks.__getitem__), partial(_series, by=by))
    }
    parts = batches(list(lines), first)
    for index, names in enumerate(parts):
        looks = assign_looks(names)
        panels = [
            partial(draw_trend, [(looks[name], lines[name]) for name in names], ticks, each, by) for each in metrics
        ]
        legend = {name: look.handle() for name, look in looks.items()}
        heading, columns = part_title(title, index, len(parts)), 2 if len(panels) == 4 else 3
        yield Chart(kind, heading, caption, panels, columns, _task_of(cells), legend)


def draw_trend(lines: Sequence[tuple[Look, Sequence[Cell]]], ticks: Ticks, metric: Metric, by: str, axes: Axes) -> None:
    places, texts = zip(*sorted(set(ticks.values())), strict=True)
    spacing = min(np.diff(places), default=1)
    reach = spacing / 3 if len(places) == 1 else min(0.3 * spacing, 0.05 * (places[-1] - places[0]))
    nudges = np.linspace(-reach, reach, len(lines) + 2)[1:-1]  # so that intervals do not hide each other
    estimates = {cell: cell.estimate(metric) for _, line in lines for cell in line}
    for (look, line), nudge in zip(lines, nudges, strict=True):
        points = [(each.mean, each.lower, each.upper) if each else (None,) * 3 for each in map(estimates.get, line)]
        x, (mean, lower, upper) = [ticks[cell][0] + nudge for cell in line], np.array(points, float).T
        axes.plot(x, mean, **look.line)
        axes.vlines(x, lower, upper, color=look.colour, linewidth=1)
    axes.set_xticks(places, [textwrap.shorten(text, 24) if len(text.split()) > 1 else text for text in texts])
    limits = (places[0] - spacing / 3, places[-1] + spacing / 3)
    axes.set(xlabel="Shift level" if by == LEVEL else by, ylabel=metric.heading, xlim=limits)
    frame(axes, "y", metric, list(estimates.values()))


def _rows(cells: Sequence[Cell], metric: Metric, axes: Axes) -> None:
    estimates = [cell.estimate(metric) for cell in cells]
    draw_rows(axes, estimates)
    if not metric.is_event:
        draw_seeds(axes, estimates)
    axes.set_xlabel(metric.heading)
    axes.locator_params(axis="x", nbins=3)
    frame(axes, "x", metric, estimates)


def ticks_of(cells: Sequence[Cell], by: str) -> Ticks:
    """Numbers lie to scale, unless that would crowd them, as thresholds over several decades would be."""
    numbers = {cell: number for cell in cells if (number := number_of(cell.labels.settings.get(by))) is not None}
    if len(numbers) == len(cells):
        distinct = sorted(set(numbers.values()))
        is_crowded = min(np.diff(distinct), default=1) < np.ptp(distinct) / 8
        return {cell: (distinct.index(each) if is_crowded else each, f"{each:g}") for cell, each in numbers.items()}
    keys = [key for key in varying(cell.labels.settings for cell in cells) if is_within(key, by)] or [by]
    texts = {cell: ", ".join(map(text_of, pick(cell.labels.settings, keys).values())) for cell in cells}
    categories = list(dict.fromkeys(texts.values()))
    return {cell: (categories.index(text), text) for cell, text in texts.items()}


def _measured(cells: Sequence[Cell], metrics: Sequence[Metric]) -> list[Metric]:
    return [metric for metric in dict.fromkeys(metrics) if any(len(cell.values(metric.column)) for cell in cells)]


def _series(cell: Cell, by: str) -> str:
    return _name_without(cell.labels.arm, by)


def _name_without(label: Settings, by: str, with_sweep: bool = True) -> str:
    kept = [key for key in label if key == "method" or not is_within(key, by)]
    return name_of(pick(label, (key for key in kept if with_sweep or key != "sweep")))


def _is_one_task(cells: Sequence[Cell]) -> bool:
    return len({cell.task for cell in cells}) == 1


def _task_of(cells: Sequence[Cell]) -> str | None:
    return cells[0].task if _is_one_task(cells) else None
