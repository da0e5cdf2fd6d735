"""Every figure of a report."""

from dataclasses import dataclass, replace

from twbr_analysis.figures.balance import balance_charts
from twbr_analysis.figures.benchmark import benchmark_charts
from twbr_analysis.figures.chart import Chart, Drawing, draw
from twbr_analysis.figures.curves import diagnostic_charts, learning_charts, played_charts
from twbr_analysis.figures.episodes import episode_charts
from twbr_analysis.figures.headline import headline_charts
from twbr_analysis.figures.overview import lead_charts, margin_charts, score_charts
from twbr_analysis.figures.trends import threshold_charts, trend_charts
from twbr_analysis.study import Study
from twbr_analysis.wording import FROM_THE_BUDGET

# A report's time goes on drawing, so the amount is capped. A figure costs about as much as three more panels.
MOST_PANELS = 300
_PANELS_A_FIGURE = 3
_BY_IMPORTANCE = (
    benchmark_charts,
    headline_charts,
    margin_charts,
    lead_charts,
    learning_charts,
    balance_charts,
    threshold_charts,
    score_charts,
    trend_charts,
    played_charts,
    episode_charts,
    diagnostic_charts,
)
_ALIKE_WITHOUT_AUDITS = ("balance", "played", "episodes", "diagnostics")


@dataclass(frozen=True)
class Gallery:
    drawings: list[Drawing]
    left_out: int


def draw_gallery(study: Study, *, all_figures: bool = False) -> Gallery:
    charts = [chart for kind in _BY_IMPORTANCE for chart in kind(study)]
    drawings, spent = [], 0
    for chart in charts:
        if all_figures or spent + len(chart.panels) + _PANELS_A_FIGURE <= MOST_PANELS:
            drawings.append(draw(_qualified(chart, study)))
            spent += len(chart.panels) + _PANELS_A_FIGURE
    return Gallery(drawings, len(charts) - len(drawings))


def _qualified(chart: Chart, study: Study) -> Chart:
    """In the figure itself, since its file travels without the caption."""
    cells = study.tasks[chart.task] if chart.task else study.cells
    if chart.kind in _ALIKE_WITHOUT_AUDITS or not any(cell.from_budget for cell in cells):
        return chart
    return replace(chart, note=f"{chart.note} {FROM_THE_BUDGET}".strip())
