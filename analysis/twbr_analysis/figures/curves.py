"""Learning curves of the deployed policy in one condition, with the floor and the gate's verdicts."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from twbr_analysis.cells import Cell
from twbr_analysis.figures.style import Look, Picture, finish
from twbr_analysis.labels import group
from twbr_analysis.results import Results
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.rows import Status, Verdict

_VERDICT_MARKERS = {Verdict.HARMFUL: "v", Verdict.INCONCLUSIVE: "o", Verdict.PASS: "^"}


def draw_curves(cells: Sequence[Cell], results: Results, looks: Mapping[str, Look]) -> list[Picture]:
    return [_draw_condition(alike, results, looks) for alike in group(cells, lambda cell: cell.condition)]


def deployed_returns(progress: pd.DataFrame) -> pd.DataFrame:
    """A column for each audited run: its return from each step on, and NaN outside the steps that it has recorded."""
    audited = progress.dropna(subset="deployed_return").drop_duplicates(["run_id", "steps"], keep="last")
    return audited.pivot(index="steps", columns="run_id", values="deployed_return").ffill(limit_area="inside")


def _draw_condition(cells: Sequence[Cell], results: Results, looks: Mapping[str, Look]) -> Picture:
    condition = cells[0].condition
    gates = results.gates[results.gates["condition"] == condition]
    figure = Figure(figsize=(6.4, 4.0))
    heights = [4, 1] if len(gates) else [1]
    panels = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    legend: dict[str, Artist] = {}
    for cell in cells:
        legend |= _draw_cell(panels[0], cell, results, looks[cell.arm])
    legend |= _draw_floor(panels[0], pd.concat(cell.runs["floor"] for cell in cells).dropna())
    if len(gates):
        _draw_verdicts(panels[1], gates, looks)
    panels[0].set_ylabel("Return of the deployed policy")
    panels[-1].set(xlabel="Steps on the target", xlim=(0, None))
    return finish(figure, condition, dict(sorted(legend.items(), key=lambda entry: entry[0] not in looks)))


def _draw_cell(axes: Axes, cell: Cell, results: Results, look: Look) -> dict[str, Artist]:
    curves = deployed_returns(results.progress[results.progress["run_id"].isin(cell.runs["run_id"])])
    if curves.empty:
        return _draw_unaudited(axes, cell, results.episodes, look)
    legend: dict[str, Artist] = {cell.arm: Line2D([], [], color=look.colour, linestyle=look.dashes, linewidth=2)}
    for run_id, status in zip(cell.runs["run_id"], cell.runs["status"], strict=True):
        if run_id in curves and status == Status.FINISHED:
            axes.step(curves.index, curves[run_id], where="post", color=look.colour, linewidth=0.7, alpha=0.35)
        elif run_id in curves:
            legend |= _draw_unfinished(axes, curves[run_id].dropna(), look)
    mean = curves.filter(items=cell.finished["run_id"]).dropna(how="all").ffill().mean(axis="columns", skipna=False)
    axes.step(mean.index, mean, where="post", color=look.colour, linestyle=look.dashes, linewidth=2, zorder=3)
    axes.scatter(mean.index[-1:], mean.tail(1), s=25, color=look.colour, marker=look.marker, zorder=3)
    return legend


def _draw_unfinished(axes: Axes, curve: pd.Series, look: Look) -> dict[str, Artist]:
    axes.step(curve.index, curve, ":x", where="post", color=look.colour, linewidth=1.2, markevery=[-1])
    return {"unfinished run": Line2D([], [], color="black", linestyle=":", marker="x", linewidth=1.2)}


def _draw_unaudited(axes: Axes, cell: Cell, episodes: pd.DataFrame, look: Look) -> dict[str, Artist]:
    """With no audits, the episodes that the deployed policy collected are the only view of it."""
    own = episodes[episodes["run_id"].isin(cell.runs["run_id"]) & (episodes["purpose"] == Purpose.COLLECT)]
    dots = axes.scatter(own["steps"], own["episode_return"], s=10, color=look.colour, marker=look.marker, alpha=0.6)
    return {f"{cell.arm} ({'unaudited: collected episodes' if len(own) else 'nothing recorded'})": dots}


def _draw_floor(axes: Axes, floors: pd.Series) -> dict[str, Artist]:
    """Each run measures its own floor, so a band shows their range."""
    if floors.empty:
        return {}
    axes.axhspan(floors.min(), floors.max(), color="black", alpha=0.08, linewidth=0)
    axes.use_sticky_edges = False
    return {"floor": axes.axhline(floors.mean(), color="black", linestyle=(0, (2, 2)), linewidth=1)}


def _draw_verdicts(axes: Axes, gates: pd.DataFrame, looks: Mapping[str, Look]) -> None:
    """A row for each verdict. Runs lie side by side within it, since they tend to be gated at the same steps."""
    runs = gates.sort_values("arm", kind="stable")["run_id"].unique()
    offsets = dict(zip(runs, np.linspace(-0.4, 0.4, len(runs) + 2)[1:-1], strict=True))
    for row, (verdict, marker) in enumerate(_VERDICT_MARKERS.items()):
        own = gates[gates["verdict"] == verdict]
        colours = [looks[arm].colour for arm in own["arm"]]
        heights = [row + offsets[run_id] for run_id in own["run_id"]]
        axes.scatter(own["steps"], heights, s=20, marker=marker, facecolors="none", edgecolors=colours, linewidths=0.9)
    axes.set_yticks(range(len(_VERDICT_MARKERS)), list(_VERDICT_MARKERS))
    axes.set(ylim=(-0.6, len(_VERDICT_MARKERS) - 0.4), ylabel="Gate")
