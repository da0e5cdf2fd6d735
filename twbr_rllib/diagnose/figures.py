"""The page's figures, each with the note that says how to read it."""

import textwrap
from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from twbr_analysis.figures.style import Picture, finish, styled
from twbr_rllib.diagnose.comparison import Comparison
from twbr_rllib.diagnose.coverage import BANDS
from twbr_rllib.diagnose.shift_test import NO_SHIFT_SHARE, ShiftTest
from twbr_rllib.diagnose.usability import Status

_BLUE, _RED, _AMBER, _GREY = "#0072B2", "#D55E00", "#E69F00", "#B0B0B0"
_COLOURS = {Status.USABLE: _BLUE, Status.DYNAMICS_DIFFER: _RED, Status.REWARD_DIFFERS: _AMBER, Status.UNDECIDED: _GREY}
_MOST_COLUMNS = 18
_MOST_BARS = 200

Noted = tuple[Picture, str]


def draw(found: Comparison) -> list[Noted]:
    with styled():
        test = [_test(found, found.of_dynamics.test)] if found.of_dynamics.test else []
        return [*test, _dimensions(found), _episodes(found), _mismatch(found), _coverage(found)]


def _plot() -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6, 3.6))
    return figure, figure.subplots()


def _labels(names: Iterable[str]) -> list[str]:
    return [textwrap.fill(name, 32, max_lines=1, placeholder="…") for name in names]


def _test(found: Comparison, test: ShiftTest) -> Noted:
    figure, axes = _plot()
    marks = {"dynamics": axes.plot(test.middles, test.dynamics.shares, "o", color=_RED, clip_on=False)[0]}
    if found.logs.has_rewards and (other := found.of_reward.test):
        [marks["reward"]] = axes.plot(other.middles, other.reward.shares, "s", color=_AMBER, ms=4, clip_on=False)
    marks["most that no shift allows"] = axes.axhline(NO_SHIFT_SHARE, color="black", linestyle="--", linewidth=1)
    axes.set(xlim=(0, len(found.of_dynamics.support.testable)), ylim=(0, 1))
    axes.set(xlabel="online row", ylabel="misses confirmed")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return finish(figure, "The test, along the online data", marks), (
        "A mark is an online episode, or a stretch of rows. A miss of the old data's model is confirmed if earlier "
        "episodes predicted its direction, and the model's own error cannot explain it. The first ones only predict."
    )


def _dimensions(found: Comparison) -> Noted:
    figure, axes = _plot()
    shown = found.dimensions[:_MOST_COLUMNS][::-1]
    axes.barh(range(len(shown)), [one.gap for one in shown], color=[_RED if one.shifted else _GREY for one in shown])
    axes.set_yticks(range(len(shown)), _labels(one.name for one in shown), fontsize=8)
    axes.set_xlabel("gap, in standard deviations of the one-step change")
    legend = {"shifted": Patch(color=_RED), "not shown to have shifted": Patch(color=_GREY)}
    return finish(figure, "The gap in each dimension", legend), (
        "The root mean square, over the old rows, of the target's next state less the old system's. A grey bar may be "
        "the model's own error."
    )


def _episodes(found: Comparison) -> Noted:
    figure, axes = _plot()
    episodes = found.rows["episode"]
    width = int(episodes.max()) // _MOST_BARS + 1
    shares = pd.crosstab(episodes // width * width, found.rows["status"], normalize="index")
    bottom, legend = np.zeros(len(shares)), {}
    for status in [status for status in _COLOURS if status in shares]:
        axes.bar(shares.index, shares[status], 0.9 * width, bottom, color=_COLOURS[status])
        bottom, legend[str(status)] = bottom + shares[status].to_numpy(), Patch(color=_COLOURS[status])
    axes.set(ylim=(0, 1), xlabel="old episode", ylabel="share of its rows")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return finish(figure, "What is usable in each old episode", legend), (
        "episodes.parquet gives each episode's file and first row. An undecided row is neither shown to be valid nor "
        "shown to differ, and gets no weight."
    )


def _mismatch(found: Comparison) -> Noted:
    figure, axes = _plot()
    shares, threshold = np.linspace(0, 1, 201), found.settings.replay.threshold
    gap, bound = found.rows["gap"], found.rows["gap"] + found.rows["spread"]
    lines = {
        "gap + spread": axes.plot(bound.quantile(shares), shares, color=_BLUE)[0],
        "gap alone": axes.plot(gap.quantile(shares), shares, color=_BLUE, linestyle=":")[0],
        "threshold": axes.axvline(threshold, color="black", linestyle="--", linewidth=1),
    }
    axes.set(xlim=(0, 1.2 * max(threshold, np.nan_to_num(bound.quantile(0.98), posinf=0))), ylim=(0, 1))
    axes.set(xlabel="mismatch of the dynamics", ylabel="old rows within it")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return finish(figure, "What another threshold would admit", lines), (
        "A row's dynamics pass if its gap and spread together are within replay.threshold. Where the test found "
        "no shift, the gap alone counts, less what noise explains. The spread is what more online data could remove."
    )


def _coverage(found: Comparison) -> Noted:
    figure, axes = _plot()
    names, shares = zip(*list(found.coverage.undecided.items())[:_MOST_COLUMNS], strict=True)
    extent = (0, 100, len(names) - 0.5, -0.5)
    image = axes.imshow(np.array(shares), cmap="Purples", vmin=0, vmax=1, aspect="auto", extent=extent)
    axes.set_yticks(range(len(names)), _labels(names), fontsize=8)
    axes.set(xticks=np.linspace(0, 100, BANDS + 1), xlabel="percentile of the column in the old data")
    axes.grid(visible=False)
    figure.colorbar(image, format=PercentFormatter(1), label="undecided")
    return finish(figure, "Where the online data is too thin to tell", {}), (
        "Each cell is a tenth of the old rows, by one column's value. Online episodes that visit the dark cells would "
        "settle the most."
    )
