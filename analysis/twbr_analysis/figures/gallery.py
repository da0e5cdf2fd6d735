"""Every figure of a report."""

from dataclasses import dataclass

from twbr_analysis.figures.chart import Drawing, draw
from twbr_analysis.figures.curves import diagnostic_charts, learning_charts
from twbr_analysis.figures.episodes import episode_charts
from twbr_analysis.figures.fonts import quick_fonts
from twbr_analysis.figures.headline import headline_charts
from twbr_analysis.figures.overview import lead_charts, margin_charts, score_charts
from twbr_analysis.figures.trends import threshold_charts, trend_charts
from twbr_analysis.study import Study

# A report's time goes on drawing, so the amount is capped. A figure costs about as much as three more panels.
MOST_PANELS = 300
_PANELS_A_FIGURE = 3
_BY_IMPORTANCE = (
    headline_charts,
    margin_charts,
    lead_charts,
    learning_charts,
    threshold_charts,
    score_charts,
    trend_charts,
    episode_charts,
    diagnostic_charts,
)


@dataclass(frozen=True)
class Gallery:
    drawings: list[Drawing]
    left_out: int


def draw_gallery(study: Study, *, all_figures: bool = False) -> Gallery:
    charts = [chart for kind in _BY_IMPORTANCE for chart in kind(study)]
    drawings, spent = [], 0
    with quick_fonts() as fonts:
        for chart in charts:
            if all_figures or spent + len(chart.panels) + _PANELS_A_FIGURE <= MOST_PANELS:
                drawings.append(draw(chart, fonts))
                spent += len(chart.panels) + _PANELS_A_FIGURE
    return Gallery(drawings, len(charts) - len(drawings))
