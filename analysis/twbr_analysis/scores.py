"""Normalised scores, and what they add up to over shifts and tasks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from twbr_analysis.cells import Cell
from twbr_analysis.comparisons import Comparison, paired
from twbr_analysis.estimates import Estimate, estimate_average
from twbr_analysis.keys import group
from twbr_analysis.metrics import Metric
from twbr_analysis.robust import Array, probability_of_improvement

ALL_TASKS = "all shared tasks"


@dataclass(frozen=True)
class Scale:
    """The returns that score 0 and 1 in one task. Adding a constant to every return changes no score."""

    low: float
    high: float

    @property
    def span(self) -> float:
        return self.high - self.low

    def score(self, returns: pd.Series) -> pd.Series:
        return (returns - self.low) / self.span


@dataclass(frozen=True)
class Lead:
    """An arm against a rival, averaged over the conditions in which they share a seed."""

    task: str
    arm: str
    rival: str
    conditions: int
    lead: Estimate  # in normalised score
    in_return: Estimate | None  # None over several tasks, whose returns do not add up
    improvement: Estimate
    is_overall: bool  # it covers every condition that the two share


@dataclass(frozen=True, eq=False)
class Pool:
    """Conditions, and the scores in them of each arm that has a score in them all."""

    name: str
    conditions: list[str]
    scores: dict[str, list[Array]]


def find_scales(cells: Sequence[Cell], metric: Metric) -> dict[str, Scale]:
    """For each task: the lowest and the highest mean of any cell or prior, at any shift. None if they are equal."""
    scales = {}
    for task in group(cells, lambda cell: cell.task):
        columns = [cell.values(column) for cell in task for column in (metric.column, "prior_return")]
        means = [values.mean() for values in columns if len(values)]
        if means and min(means) < max(means):
            scales[task[0].task] = Scale(min(means), max(means))
    return scales


def find_leads(comparisons: Sequence[Comparison], scales: Mapping[str, Scale], metric: Metric) -> Iterator[Lead]:
    pairs = [(each.cell, each.rival) for each in comparisons if each.rival and each.difference]
    for alike in group((pair for pair in pairs if pair[0].task in scales), lambda pair: (pair[0].arm, pair[1].arm)):
        tasks = group(alike, lambda pair: pair[0].task)
        if len(tasks) > 1:
            yield _lead(alike, scales, metric, is_overall=True)
        yield from (_lead(task, scales, metric, is_overall=len(tasks) == 1) for task in tasks)


def _lead(pairs: Sequence[tuple[Cell, Cell]], scales: Mapping[str, Scale], metric: Metric, *, is_overall: bool) -> Lead:
    returns = {cell: paired(cell, rival, metric) for cell, rival in pairs}
    gaps = {cell: ours - theirs for cell, (ours, theirs) in returns.items()}
    # An environment's tasks can share a seed's priors, so they are not independent.
    environments = group(returns, lambda cell: cell.labels.condition["env"])
    (first, rival), is_one_task = pairs[0], len({cell.task for cell in returns}) == 1
    return Lead(
        task=first.task if is_one_task else ALL_TASKS,
        arm=first.arm,
        rival=rival.arm,
        conditions=len(pairs),
        lead=estimate_average([[gaps[cell] / scales[cell.task].span for cell in cells] for cells in environments]),
        in_return=estimate_average([list(gaps.values())]) if is_one_task else None,
        improvement=probability_of_improvement([(a.to_numpy(), b.to_numpy()) for a, b in returns.values()]),
        is_overall=is_overall,
    )


def find_pools(cells: Sequence[Cell], scales: Mapping[str, Scale], metric: Metric) -> list[Pool]:
    """One for each set of conditions that some arm ran, so that no arm's average is over easier ones than another's."""
    scores: dict[str, dict[str, Array]] = {}
    for cell in cells:
        if cell.task in scales and len(returns := cell.values(metric.column)):
            scores.setdefault(cell.arm, {})[cell.condition] = scales[cell.task].score(returns).to_numpy()
    pools: list[Pool] = []
    for conditions in sorted(dict.fromkeys(map(tuple, scores.values())), key=len, reverse=True):
        covering = {arm: [own[name] for name in conditions] for arm, own in scores.items() if {*conditions} <= {*own}}
        if len(covering) > 1:
            pools.append(Pool(f"Pool {len(pools) + 1}", list(conditions), covering))
    return pools
