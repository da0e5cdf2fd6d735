"""A chart is a grid of panels. Its margins are computed here, which is several times faster than a layout engine."""

import io
import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from twbr_analysis.figures.style import styled

Panel = Callable[[Axes], None]

# In inches.
_WIDTH, _PANEL_HEIGHT, _LINE, _CHARACTER = 10.5, 2.1, 0.17, 0.075
_LEFT, _RIGHT, _ABOVE, _BELOW = 0.8, 0.2, 0.3, 0.55
_SMALL_HEIGHT, _SMALL_GAP = 1.35, 0.6
_ROW_NAME_LENGTH = 48
_STYLE = {"font.size": 9, "axes.titlesize": 9.5, "axes.titley": 1.0, "figure.constrained_layout.use": False}


@dataclass(frozen=True, eq=False)
class Chart:
    kind: str
    title: str
    caption: str
    panels: Sequence[Panel]
    columns: int
    task: str | None = None  # None for a chart of several tasks
    legend: Mapping[str, Artist] = field(default_factory=dict)
    row_names: Sequence[str] = ()  # for panels that have a row for each name, from the top
    panel_names: Sequence[str] = ()  # for an overview, whose panels are small and share one quantity
    note: str = ""  # under the title


@dataclass(frozen=True, eq=False)
class Drawing:
    chart: Chart
    png: bytes
    pdf: bytes
    width: float  # in inches


def draw(chart: Chart) -> Drawing:
    png, pdf = io.BytesIO(), io.BytesIO()
    with styled(_STYLE):
        figure = build_figure(chart)
        figure.savefig(png, format="png", dpi=140, metadata={"Software": None})
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None, "Creator": None, "Producer": None})
    return Drawing(chart, png.getvalue(), pdf.getvalue(), figure.get_figwidth())


def build_figure(chart: Chart) -> Figure:
    columns = min(chart.columns, len(chart.panels))
    rows, width = math.ceil(len(chart.panels) / columns), _WIDTH if columns > 1 or chart.row_names else 0.7 * _WIDTH
    names = [textwrap.fill(name, _ROW_NAME_LENGTH, max_lines=3) for name in chart.row_names]
    title, note = textwrap.fill(chart.title, int(10 * width)), textwrap.wrap(chart.note, int(14.5 * width))
    labels = [textwrap.fill(label, int(11 * width)) for label in chart.legend]
    legend_columns = max(1, int(width / (_CHARACTER * _longest(labels) + 0.8)))
    top = 0.15 + 0.2 * _lines([title]) + (_LINE * len(note) + 0.08 if note else 0)
    bottom = 0.1 + (0.04 + _LINE * _lines(labels)) * math.ceil(len(labels) / legend_columns)
    panel_height, left, gap = _panel_shape(chart, names)
    name_lines = [max(1, _lines(chart.panel_names[row * columns :][:columns])) for row in range(rows)]
    row_heights = [_ABOVE + _LINE * (lines - 1) + panel_height + _BELOW for lines in name_lines]
    height = top + sum(row_heights) + bottom
    panel_width = (width - left - _RIGHT - gap * (columns - 1)) / columns
    figure = Figure(figsize=(width, height))
    for index, panel in enumerate(chart.panels):
        row, column = divmod(index, columns)
        x, y = left + column * (panel_width + gap), bottom + _BELOW + sum(row_heights[row + 1 :])
        axes = figure.add_axes((x / width, y / height, panel_width / width, panel_height / height))
        _fill(axes, panel, names, is_inner=column > 0)
        if chart.panel_names:
            axes.set_title(chart.panel_names[index], fontsize=8.5)
    figure.text(0.5, 1 - 0.1 / height, title, ha="center", va="top", fontsize=12)
    if note:
        figure.text(0.5, 1 - (top - 0.06) / height, "\n".join(note), ha="center", va="bottom", color="#444444")
    if labels:
        figure.legend(chart.legend.values(), labels, loc="lower center", ncols=legend_columns, handlelength=3.5)
    return figure


def _panel_shape(chart: Chart, names: Sequence[str]) -> tuple[float, float, float]:
    """A panel's height, the margin left of the first, and the gap between two."""
    if names:
        return max(0.6, (0.06 + _LINE * _lines(names)) * len(names)), 0.25 + _CHARACTER * _longest(names), 0.35
    if chart.panel_names and len(chart.panels) > 2 * chart.columns:
        return _SMALL_HEIGHT, _LEFT, _SMALL_GAP
    return _PANEL_HEIGHT, _LEFT, _LEFT


def _fill(axes: Axes, panel: Panel, names: Sequence[str], *, is_inner: bool) -> None:
    for axis, bins in ((axes.xaxis, 4), (axes.yaxis, 5)):
        axis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:z,.6g}".replace("-", "\N{MINUS SIGN}")))
    panel(axes)
    if names:
        axes.set_yticks([] if is_inner else range(len(names)), [] if is_inner else names)
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.grid(visible=False, axis="y")
        for row in range(0, len(names), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f5f5f5", linewidth=0, zorder=0)
    # Fixed places spare matplotlib from measuring every tick's label.
    axes.xaxis.set_label_coords(0.5, -0.3 * axes.figure.dpi / axes.bbox.height)
    axes.yaxis.set_label_coords(-0.58 * axes.figure.dpi / axes.bbox.width, 0.5)


def _longest(texts: Sequence[str]) -> int:
    return max((len(line) for text in texts for line in text.splitlines()), default=0)


def _lines(texts: Sequence[str]) -> int:
    return max((text.count("\n") + 1 for text in texts), default=0)
