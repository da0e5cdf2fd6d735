"""Charts over all tasks: the margin, the leads, and the scores."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from twbr_analysis.comparisons import MARGIN, Match, Reading
from twbr_analysis.figures.chart import Chart
from twbr_analysis.figures.looks import BLUE, GREY, VERMILION, Look, assign_looks, batches, part_title
from twbr_analysis.figures.marks import as_shares, draw_rows
from twbr_analysis.robust import interquartile_mean, performance_profile
from twbr_analysis.scores import Lead, Pool
from twbr_analysis.study import Study
from twbr_analysis.wording import INTERVAL, counted, listed

_READINGS = {
    Reading.HOLDS: Look(BLUE, "o", "-"),
    Reading.UNRESOLVED: Look(GREY, "s", "-"),
    Reading.FAILS: Look(VERMILION, "v", "-"),
}
_MOST_ROWS = 40


def margin_charts(study: Study) -> Iterator[Chart]:
    caption = (
        f"The paired difference in {study.returns.title} from the best rival, as a share of that rival's absolute "
        f"mean. Its {INTERVAL} allows that another rival may truly be the best. The dashed line is the margin. A bar "
        "that reaches the edge goes on beyond it."
    )
    parts = [study.matches[start : start + _MOST_ROWS] for start in range(0, len(study.matches), _MOST_ROWS)]
    legend = {reading.value: look.handle() for reading, look in _READINGS.items()}
    for index, matches in enumerate(parts):
        names = [
            f"{each.cell.condition}: {each.cell.arm}" if each.cell.is_variant else each.cell.condition
            for each in matches
        ]
        title = part_title(f"{listed(study.methods)} against the best rival", index, len(parts))
        if any(match.relative for match in matches):
            panels, note = [partial(_margins, matches)], f"The rivals: {listed(study.rivals)}. Bars are {INTERVAL}s."
            yield Chart("margin", title, caption, panels, 1, legend=legend, row_names=names, note=note)


def _margins(matches: Sequence[Match], axes: Axes) -> None:
    draw_rows(axes, [match.relative for match in matches], [_READINGS[match.reading] for match in matches])
    axes.axvline(0, color="black", linewidth=0.7)
    axes.axvline(-MARGIN, color="black", linewidth=1, linestyle="--")
    means = [0.0, *(match.relative.mean for match in matches if match.relative)]
    low, high = axes.get_xlim()
    axes.set(xlim=(max(low, min(means) - 0.4), min(high, max(means) + 0.4)), xlabel="Difference from the best rival")
    axes.locator_params(axis="x", nbins=8)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def lead_charts(study: Study) -> Iterator[Chart]:
    leads = sorted((lead for lead in study.leads if lead.is_overall), key=lambda lead: (lead.arm, lead.lead.mean))
    caption = f"Averaged over the conditions that both arms ran, whose number is in brackets, with {INTERVAL}s."
    parts = [leads[start : start + _MOST_ROWS] for start in range(0, len(leads), _MOST_ROWS)]
    for index, own in enumerate(parts):
        names = [f"{lead.arm} over {lead.rival} ({lead.conditions})" for lead in own]
        title = part_title("Lead over each rival", index, len(parts))
        yield Chart("leads", title, caption, [partial(_leads, own), partial(_improvements, own)], 2, row_names=names)


def _leads(leads: Sequence[Lead], axes: Axes) -> None:
    draw_rows(axes, [lead.lead for lead in leads])
    axes.axvline(0, color="black", linewidth=0.7)
    axes.set_xlabel("Paired lead in normalised score")


def _improvements(leads: Sequence[Lead], axes: Axes) -> None:
    draw_rows(axes, [lead.improvement for lead in leads])
    axes.axvline(0.5, color="black", linewidth=0.7)
    axes.set_xlabel("Probability of improvement")
    as_shares(axes, "x")


def score_charts(study: Study) -> Iterator[Chart]:
    tasks = {cell.condition: cell.task for cell in study.cells}
    for pool in study.pools:
        own = list(dict.fromkeys(tasks[condition] for condition in pool.conditions))
        task = own[0] if len(own) == 1 and len(study.tasks) > 1 else None
        where = counted(len(own), "task") if own[1:] else own[0]
        scope = f"{pool.name}: {counted(len(pool.conditions), 'condition')} of {where}"
        caption = f"Bars are {INTERVAL}s from a stratified bootstrap. A mark with no bar has too few seeds for one."
        yield Chart("iqm", scope, caption, [partial(_means, pool)], 1, task, row_names=list(pool.scores))
        caption = f"Performance profiles. Bands are pointwise {INTERVAL}s from the same bootstrap."
        parts = batches(list(pool.scores), study.methods)
        for index, arms in enumerate(parts):
            looks = assign_looks(arms)
            legend = {arm: look.handle() for arm, look in looks.items()}
            title = part_title(scope, index, len(parts))
            yield Chart("profile", title, caption, [partial(_profiles, pool, looks)], 1, task, legend)


def _means(pool: Pool, axes: Axes) -> None:
    draw_rows(axes, [interquartile_mean(scores) for scores in pool.scores.values()])
    axes.set_xlabel("Interquartile mean of the normalised scores")


def _profiles(pool: Pool, looks: dict[str, Look], axes: Axes) -> None:
    everything = np.concatenate([scores for conditions in pool.scores.values() for scores in conditions])
    levels = np.linspace(everything.min() - 0.02, everything.max() + 0.02, 121)
    for index, (arm, look) in enumerate(looks.items()):
        profile = performance_profile(pool.scores[arm], levels)
        share, lower, upper = np.array([(each.mean, each.lower, each.upper) for each in profile], float).T
        axes.plot(levels, share, drawstyle="steps-post", markevery=(3 * index, 20), **look.line)
        axes.fill_between(levels, lower, upper, step="post", color=look.colour, alpha=0.12, linewidth=0)
    axes.set(xlabel="Normalised score", ylabel="Runs that score above it")
    as_shares(axes, "y")
