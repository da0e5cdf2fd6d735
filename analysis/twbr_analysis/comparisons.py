"""One cell against others in the same condition, seed by seed."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

import pandas as pd

from twbr_analysis.cells import Cell
from twbr_analysis.estimates import Estimate, estimate_mean
from twbr_analysis.keys import group
from twbr_analysis.metrics import MEAN_RETURN, PLAYED_RETURN, Metric

MARGIN = 0.05  # of the absolute value of the rival's mean


class Reading(StrEnum):
    HOLDS = "holds"
    FAILS = "fails"
    UNRESOLVED = "unresolved"


@dataclass(frozen=True)
class Comparison:
    """A cell less its rival, over the seeds that both have finished and measured."""

    cell: Cell
    rival: Cell | None
    metric: Metric
    difference: Estimate | None


@dataclass(frozen=True)
class Match:
    """Whether a cell comes within the margin of the best of its rivals."""

    cell: Cell
    rivals: list[Cell]
    reading: Reading = Reading.UNRESOLVED
    best: Comparison | None = None
    relative: Estimate | None = None  # the difference from the best, as a share of the absolute value of its mean
    beats_all: bool = False


def paired(cell: Cell, rival: Cell, metric: Metric) -> tuple[pd.Series, pd.Series]:
    return cell.values(metric.column).align(rival.values(metric.column), join="inner")


def compare(cell: Cell, rival: Cell | None, metric: Metric) -> Comparison:
    if rival is None:
        return Comparison(cell, None, metric, None)
    ours, theirs = paired(cell, rival, metric)
    return Comparison(cell, rival, metric, estimate_mean(ours - theirs))


def compare_over_budget(cell: Cell, rival: Cell) -> Comparison:
    """On the played return, since the deployed policy's leaves out the trials. Older tables have only the latter."""
    played = compare(cell, rival, PLAYED_RETURN)
    return played if played.difference else compare(cell, rival, MEAN_RETURN)


def against_baseline(cells: Sequence[Cell], methods: Collection[str], metric: Metric) -> Iterator[Comparison]:
    for alike in group(cells, lambda cell: cell.condition):
        baselines, principal = [cell for cell in alike if cell.method in methods], principal_cells(alike, methods)
        for cell in alike:
            if cell not in principal:
                yield compare(cell, _counterpart(cell, baselines), metric)


def head_to_head(cells: Sequence[Cell], methods: Collection[str], metric: Metric) -> Iterator[Comparison]:
    for alike in group(cells, lambda cell: cell.condition):
        for cell in principal_cells(alike, methods):
            yield from (compare(cell, rival, metric) for rival in alike if _is_fair(cell, rival))


def match_rivals(
    cells: Sequence[Cell], methods: Collection[str], rivals: Collection[str], metric: Metric
) -> Iterator[Match]:
    """In each task that has any of the rivals. A condition that lacks one of its task's rivals is unresolved."""
    for task in group(cells, lambda cell: cell.task):
        expected = {cell.method for cell in task if cell.method in rivals}
        for alike in group(task, lambda cell: cell.condition) if expected else []:
            for cell in principal_cells(alike, methods):
                fair = [rival for rival in principal_cells(alike, rivals) if _is_fair(cell, rival)]
                yield _match(cell, fair, metric) if {rival.method for rival in fair} == expected else Match(cell, fair)


def principal_cells(alike: Sequence[Cell], methods: Collection[str]) -> list[Cell]:
    """The cells that stand for these methods in one condition: a method's plain form, or else all of its variants."""
    plain = {cell.method for cell in alike if not cell.is_variant}
    return [cell for cell in alike if cell.method in methods and not (cell.is_variant and cell.method in plain)]


def _is_fair(cell: Cell, rival: Cell) -> bool:
    """Where two methods were crossed with the same setting, only cells with the same value of it meet."""
    crossed = (cell.labels.arm.keys() & rival.labels.arm.keys()) - {"method"}
    return cell.method != rival.method and all(cell.labels.arm[key] == rival.labels.arm[key] for key in crossed)


def _counterpart(cell: Cell, baselines: Sequence[Cell]) -> Cell | None:
    """The baseline's variant that has the cell's own values, or else its plain form."""
    sharing = [
        other
        for other in baselines
        if other is not cell
        and all(cell.labels.settings.get(key) == value for key, value in other.labels.arm.items() if key != "method")
    ]
    return min(sharing, key=lambda other: len(other.labels.arm.keys() ^ cell.labels.arm.keys()), default=None)


def _match(cell: Cell, rivals: list[Cell], metric: Metric) -> Match:
    """It must hold against every rival, so which of them is the best need not be known."""
    surpluses = [surplus for rival in rivals if (surplus := _surplus(*paired(cell, rival, metric)))]
    if len(surpluses) < len(rivals):
        return Match(cell, rivals)
    comparisons = [compare(cell, rival, metric) for rival in rivals]
    best = min(range(len(rivals)), key=lambda index: surpluses[index].mean)
    least = _least(surpluses)
    return Match(
        cell,
        rivals,
        _read(least),
        comparisons[best],
        _relative(least, abs(paired(cell, rivals[best], metric)[1].mean())),
        all(each.difference and each.difference.sign > 0 for each in comparisons),
    )


def _surplus(ours: pd.Series, theirs: pd.Series) -> Estimate | None:
    """How far ours lies above theirs, once that is lowered by the margin."""
    return estimate_mean(ours - theirs * (1 - MARGIN if theirs.mean() >= 0 else 1 + MARGIN))


def _least(estimates: Sequence[Estimate]) -> Estimate:
    mean = min(estimate.mean for estimate in estimates)
    ends = [(each.lower, each.upper) for each in estimates if each.lower is not None and each.upper is not None]
    if len(ends) < len(estimates):
        return Estimate(mean)
    return Estimate(mean, min(lower for lower, _ in ends), min(upper for _, upper in ends))


def _read(surplus: Estimate) -> Reading:
    if surplus.lower is not None and surplus.lower >= 0:
        return Reading.HOLDS
    return Reading.FAILS if surplus.sign < 0 else Reading.UNRESOLVED


def _relative(surplus: Estimate, size: float) -> Estimate | None:
    if size == 0:
        return None
    if surplus.lower is None or surplus.upper is None:
        return Estimate(surplus.mean / size - MARGIN)
    return Estimate(surplus.mean / size - MARGIN, surplus.lower / size - MARGIN, surplus.upper / size - MARGIN)
