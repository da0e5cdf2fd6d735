"""The whole study in one figure, which must make sense without its caption."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from matplotlib.axes import Axes

from twbr_analysis.cells import Cell
from twbr_analysis.figures.chart import Chart
from twbr_analysis.figures.looks import MOST_LINES, Look, assign_looks
from twbr_analysis.figures.trends import LEVEL, draw_trend, ticks_of
from twbr_analysis.metrics import Metric
from twbr_analysis.study import Study
from twbr_analysis.wording import INTERVAL, counted

_CAPTION = "A task that has none of the rivals shows its other arms. A mean with no bar has one seed, or equal seeds."
_NAME_LENGTH = 36


def headline_charts(study: Study) -> Iterator[Chart]:
    """The method on trial and its rivals, with a panel for each task."""
    tasks = [_compared(cells, study) for cells in study.tasks.values()]
    present = dict.fromkeys(cell.arm for task in tasks for cell in task)
    named = [name for name in dict.fromkeys([*study.methods, *study.rivals]) if name in present]
    looks = assign_looks([*named, *(arm for arm in present if arm not in named)][: max(MOST_LINES, len(named))])
    tasks = [[cell for cell in task if cell.arm in looks] for task in tasks]
    tasks = [task for task in tasks if any(len(cell.values(study.metric.column)) for cell in task)]
    if len(tasks) > 1:
        columns = 2 if len(tasks) in (2, 4) else 3 if len(tasks) <= 9 else 4
        yield Chart(
            "headline",
            f"{study.metric.heading} in each task",
            _CAPTION,
            [partial(_panel, task, looks, study.metric, index % columns == 0) for index, task in enumerate(tasks)],
            columns,
            legend={name: look.handle() for name, look in looks.items()},
            note=_note(study),
            panel_names=[_wrapped(task[0].task) for task in tasks],
        )


def _compared(task: Sequence[Cell], study: Study) -> list[Cell]:
    plain = [cell for cell in task if not cell.is_variant]
    if any(cell.method in study.rivals for cell in plain):
        return [cell for cell in plain if cell.method in (*study.methods, *study.rivals)]
    return plain


def _note(study: Study) -> str:
    note = f"Means over seeds, with {INTERVAL}s, which may go on beyond the edge. Each panel has its own scale."
    lost = sum(len(cell.runs) - len(cell.finished) for cell in study.cells) + len(study.results.missing)
    return f"{note} The study has {counted(lost, 'unfinished run')}, left out." if lost else note


def _wrapped(task: str) -> str:
    """What tells a task from its namesakes begins a line."""
    parts = re.split(r" (?=[(\[])", task, maxsplit=1)
    return "\n".join(textwrap.fill(part, _NAME_LENGTH, break_on_hyphens=False) for part in parts)


def _panel(cells: Sequence[Cell], looks: Mapping[str, Look], metric: Metric, is_first: bool, axes: Axes) -> None:
    lines = [(look, own) for name, look in looks.items() if (own := [cell for cell in cells if cell.arm == name])]
    draw_trend(lines, ticks_of(cells, LEVEL), metric, LEVEL, axes)
    sizes = [len(cell.values(metric.column)) for cell in cells]
    seeds = f"{min(sizes)} to " * (min(sizes) < max(sizes)) + counted(max(sizes), "seed")
    is_shifted = cells[0].labels.condition["shift.kind"] is not None
    axes.set(xlabel=f"{'Shift level' if is_shifted else 'No shift'}, {seeds}", ylabel=metric.heading * is_first)
