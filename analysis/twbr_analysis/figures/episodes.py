"""One run: the episodes that it played, and its gates."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from twbr_analysis.cells import Cell
from twbr_analysis.figures.chart import Chart
from twbr_analysis.figures.looks import BLUE, GREY, VERMILION
from twbr_analysis.figures.marks import FAILURE, STEPS
from twbr_analysis.played import played_episodes
from twbr_analysis.study import Study
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.rows import Verdict

_EPISODES: dict[Purpose, tuple[str, dict[str, Any]]] = {
    Purpose.PRIOR: ("a prior's episode", {"marker": "s", "color": GREY, "fillstyle": "none"}),
    Purpose.COLLECT: ("the deployed policy's episode", {"marker": ".", "color": "black"}),
    Purpose.TRIAL: ("a candidate's trial", {"marker": "d", "color": "#56B4E9"}),
    Purpose.GATE: ("a candidate's gate episode", {"marker": "+", "color": "#009E73"}),
}
_VERDICTS: dict[Verdict, dict[str, Any]] = {
    Verdict.PASS: {"marker": "^", "color": BLUE},
    Verdict.INCONCLUSIVE: {"marker": "o", "color": GREY},
    Verdict.HARMFUL: {"marker": "v", "color": VERMILION},
}
_BAR: dict[str, Any] = {"marker": "_", "markersize": 16, "color": "black", "linestyle": "none"}


def episode_charts(study: Study) -> Iterator[Chart]:
    caption = (
        "Single episodes' returns, which are not audits. A failed episode is charged for the steps that it missed. "
        "Each gate shows its candidate's mean, and a line down to the lower bound, which had to reach the bar."
    )
    legend = {name: Line2D([], [], linestyle="none", **mark) for name, mark in _EPISODES.values()}
    legend["an episode failed"] = Line2D([], [], **FAILURE)
    legend |= {f"gate: {verdict}": Line2D([], [], linestyle="none", **mark) for verdict, mark in _VERDICTS.items()}
    legend["the gate's bar"] = Line2D([], [], **_BAR)
    for cell, seed in _shown(study):
        panels = [partial(_episodes, cell, seed, study.results.gates)]
        yield Chart("episodes", f"{cell.condition}: {cell.arm}, seed {seed}", caption, panels, 1, cell.task, legend)


def _shown(study: Study) -> list[tuple[Cell, int]]:
    """Every run with no audits, and as an example of the others, one seed of the gated method on trial."""
    unaudited = [(each.cell, each.seed) for each in study.observations if len(each.gates) or len(each.episodes)]
    examples = [
        (cell, cell.finished.index[0])
        for cell in study.cells
        if study.is_on_trial(cell) and cell.is_gated and study.has_episodes(cell)
    ]
    return list(dict.fromkeys([*unaudited, *examples]))


def _episodes(cell: Cell, seed: int, all_gates: pd.DataFrame, axes: Axes) -> None:
    episodes, gates = played_episodes(cell, seed), all_gates[all_gates["run_id"] == cell.runs["run_id"].loc[seed]]
    for purpose, (_, mark) in _EPISODES.items():
        own = episodes[episodes["purpose"] == purpose]
        axes.plot(own["steps"], own["episode_return"], linestyle="none", markersize=4, alpha=0.6, **mark)
    failed = episodes[episodes["failed"].eq(True)]
    axes.plot(failed["steps"], failed["episode_return"], **FAILURE)
    axes.plot(gates["steps"], gates["bar"], **_BAR)
    for verdict, mark in _VERDICTS.items():
        own = gates[gates["verdict"] == verdict]
        axes.plot(own["steps"], own["mean"], linestyle="none", markersize=7, zorder=3, **mark)
    axes.set(xlabel=STEPS, ylabel="Episode return", xlim=(0, None), ylim=axes.get_ylim())
    lowest = gates["lower"].clip(lower=axes.get_ylim()[0])  # a bound from few episodes can be infinite
    axes.vlines(gates["steps"], lowest, gates["mean"], [_VERDICTS[each]["color"] for each in gates["verdict"]])
