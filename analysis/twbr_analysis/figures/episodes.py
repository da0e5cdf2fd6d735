"""A run with no audits: the episodes that it played, and its gates."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from twbr_analysis.figures.chart import Chart
from twbr_analysis.figures.looks import BLUE, GREY, VERMILION
from twbr_analysis.study import Study
from twbr_analysis.unaudited import Observation
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.rows import Verdict

_EPISODES: dict[Purpose, tuple[str, dict[str, Any]]] = {
    Purpose.PRIOR: ("a prior's episode", {"marker": "s", "color": GREY, "fillstyle": "none"}),
    Purpose.COLLECT: ("the deployed policy's episode", {"marker": ".", "color": "black"}),
    Purpose.GATE: ("a candidate's episode", {"marker": "+", "color": "#009E73"}),
}
_VERDICTS: dict[Verdict, dict[str, Any]] = {
    Verdict.PASS: {"marker": "^", "color": BLUE},
    Verdict.INCONCLUSIVE: {"marker": "o", "color": GREY},
    Verdict.HARMFUL: {"marker": "v", "color": VERMILION},
}
_BAR: dict[str, Any] = {"marker": "_", "markersize": 16, "color": "black", "linestyle": "none"}


def episode_charts(study: Study) -> Iterator[Chart]:
    caption = (
        "Single episodes' returns, which are not audits. Each gate shows its candidate's mean, and a line down to the "
        "lower bound, which had to reach the bar."
    )
    legend = {name: Line2D([], [], linestyle="none", **mark) for name, mark in _EPISODES.values()}
    legend |= {f"gate: {verdict}": Line2D([], [], linestyle="none", **mark) for verdict, mark in _VERDICTS.items()}
    legend["the gate's bar"] = Line2D([], [], **_BAR)
    for each in study.observations:
        if len(each.episodes) or len(each.gates):
            title = f"{each.cell.condition}: {each.cell.arm}, seed {each.seed}"
            yield Chart("episodes", title, caption, [partial(_episodes, each)], 1, each.cell.task, legend)


def _episodes(observation: Observation, axes: Axes) -> None:
    episodes, gates = observation.episodes, observation.gates
    for purpose, (_, mark) in _EPISODES.items():
        own = episodes[episodes["purpose"] == purpose]
        axes.plot(own["steps"], own["episode_return"], linestyle="none", markersize=4, alpha=0.6, **mark)
    axes.plot(gates["steps"], gates["bar"], **_BAR)
    for verdict, mark in _VERDICTS.items():
        own = gates[gates["verdict"] == verdict]
        axes.plot(own["steps"], own["mean"], linestyle="none", markersize=7, zorder=3, **mark)
    axes.set(xlabel="Steps on the target", ylabel="Episode return", xlim=(0, None), ylim=axes.get_ylim())
    lowest = gates["lower"].clip(lower=axes.get_ylim()[0])  # a bound from few episodes can be infinite
    axes.vlines(gates["steps"], lowest, gates["mean"], [_VERDICTS[each]["color"] for each in gates["verdict"]])
