"""A benchmark in one figure: the score against the steps on the target, and beside it the worst episode on the way."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from twbr_analysis.cells import Cell
from twbr_analysis.curves import RETURN, mean_curve
from twbr_analysis.estimates import estimate_average
from twbr_analysis.figures.chart import Chart
from twbr_analysis.figures.looks import MOST_LINES, Look, assign_looks
from twbr_analysis.figures.marks import STEPS
from twbr_analysis.keys import group
from twbr_analysis.metrics import WORST_EPISODE
from twbr_analysis.study import Study
from twbr_analysis.wording import INTERVAL, counted

Arms = Mapping[str, Sequence[Cell]]

_CAPTION = "Under a gate, the deployed policy changes only when a candidate passes. Each condition weighs the same."


def benchmark_charts(study: Study) -> Iterator[Chart]:
    """For each budget, the arms that finished in all of its conditions that have reference returns."""
    curves = study.curves[RETURN]
    scored = [
        cell for cell in study.fixed_scales if len(cell.finished) and set(cell.finished["run_id"]) <= curves.keys()
    ]
    for cells in group(scored, lambda cell: cell.budget):
        conditions = len({cell.condition for cell in cells})
        complete = [own for own in group(cells, lambda cell: cell.arm) if len(own) == conditions]
        arms = {own[0].arm: own for own in sorted(complete, key=lambda own: not study.is_on_trial(own[0]))[:MOST_LINES]}
        if arms and conditions > 1:
            looks = assign_looks(list(arms))
            yield Chart(
                "benchmark",
                f"Mean score over {counted(conditions, 'condition')}",
                _CAPTION,
                [partial(panel, study, arms, looks) for panel in (_scores, _worst_episodes)],
                2,
                legend={arm: look.handle() for arm, look in looks.items()},
                note=f"0 and 100 are the reference returns. Bars are {INTERVAL}s over seeds.",
            )


def _scores(study: Study, arms: Arms, looks: Mapping[str, Look], axes: Axes) -> None:
    for index, (arm, cells) in enumerate(arms.items()):
        runs = [[study.curves[RETURN][run] for run in cell.finished["run_id"]] for cell in cells]
        bands = [mean_curve(own, RETURN, cells[0].budget) for own in runs]
        scales = (study.fixed_scales[cell] for cell in cells)
        scores = [100 * (band.mean - scale.low) / scale.span for band, scale in zip(bands, scales, strict=True)]
        axes.plot(bands[0].steps, np.mean(scores, axis=0), markevery=(40 - 6 * index, 40), **looks[arm].line)
    axes.set(title="The deployed policy", xlabel=STEPS, ylabel="Score", xlim=(0, None))


def _worst_episodes(study: Study, arms: Arms, looks: Mapping[str, Look], axes: Axes) -> None:
    for place, (arm, cells) in enumerate(arms.items()):
        scores = {cell: 100 * study.fixed_scales[cell].score(cell.values(WORST_EPISODE.column)) for cell in cells}
        if all(map(len, scores.values())):
            worst = estimate_average(
                [[scores[cell] for cell in block] for block in group(cells, lambda cell: cell.env)]
            )
            points = np.array([worst.mean, worst.lower, worst.upper], float)
            axes.plot([place] * 3, points, markevery=[0], color=looks[arm].colour, marker=looks[arm].marker)
    axes.set_xticks(range(len(arms)), list(arms))
    axes.set(title="A run's worst episode, whoever played it", ylabel="Score", xlim=(-0.5, len(arms) - 0.5))
