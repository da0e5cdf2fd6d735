"""Cells, which are runs that differ in seed alone, and the comparisons between them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from twbr_analysis.estimates import Estimate, estimate_mean
from twbr_analysis.labels import Labels, Settings, family_of, group, label_runs, name_of
from twbr_analysis.metrics import Metric
from twbr_rllib.records.rows import Status


@dataclass(frozen=True, eq=False)
class Cell:
    labels: Labels
    runs: pd.DataFrame  # of every status, indexed by seed
    missing_seeds: tuple[int, ...]  # that other cells of its sweep have

    @property
    def condition(self) -> str:
        return name_of(self.labels.condition)

    @property
    def arm(self) -> str:
        return name_of(self.labels.arm)

    @property
    def method(self) -> str:
        return self.runs["method"].iloc[0]

    @cached_property
    def finished(self) -> pd.DataFrame:
        return self.runs[self.runs["status"] == Status.FINISHED]


@dataclass(frozen=True)
class Comparison:
    """A cell less its baseline, over the seeds that both have finished and measured."""

    cell: Cell
    baseline: Cell | None
    difference: Estimate | None


@dataclass(frozen=True)
class Absence:
    """A run, or with no seed a whole cell, that the rest of the grid suggests and the tables lack."""

    condition: str
    arm: str
    seed: int | None = None


def find_cells(runs: pd.DataFrame) -> list[Cell]:
    labels = label_runs(runs)
    sweep_seeds = runs.groupby(["sweep", "env"])["seed"].agg(frozenset)
    cells = []
    for rows in group(range(len(runs)), lambda row: (*labels[row].condition.items(), *labels[row].arm.items())):
        own = runs.iloc[rows]
        expected = frozenset().union(*(sweep_seeds[key] for key in zip(own["sweep"], own["env"], strict=True)))
        cells.append(Cell(labels[rows[0]], own.set_index("seed"), tuple(sorted(expected - set(own["seed"])))))
    return sorted(cells, key=lambda cell: (_rank(cell.labels.condition), _rank(cell.labels.arm)))


def find_absences(cells: Sequence[Cell]) -> list[Absence]:
    absences = [Absence(cell.condition, cell.arm, seed) for cell in cells for seed in cell.missing_seeds]
    for family in group(cells, lambda cell: family_of(cell.labels.settings)):
        arms = {cell.arm for cell in family}
        for alike in group(family, lambda cell: cell.condition):
            absences += [Absence(alike[0].condition, arm) for arm in sorted(arms - {cell.arm for cell in alike})]
    return absences


def compare(cells: Sequence[Cell], baseline: str, metric: Metric) -> list[Comparison]:
    """Each other method's cells against the baseline's cell in the same condition."""
    comparisons = []
    for alike in group(cells, lambda cell: cell.condition):
        baselines = [cell for cell in alike if cell.method == baseline]
        comparisons += [_compare(cell, baselines, metric) for cell in alike if cell.method != baseline]
    return comparisons


def _compare(cell: Cell, baselines: Sequence[Cell], metric: Metric) -> Comparison:
    baseline = next((other for other in baselines if _shares_variant(cell, other)), None)
    if baseline is None:
        return Comparison(cell, None, None)
    return Comparison(cell, baseline, estimate_mean(cell.finished[metric.column] - baseline.finished[metric.column]))


def _shares_variant(cell: Cell, baseline: Cell) -> bool:
    """Where the baseline was run in several variants, only the one with the cell's own values is a fair rival."""
    return all(cell.labels.settings.get(key) == value for key, value in baseline.labels.arm.items() if key != "method")


def number_of(value: str | None) -> float | None:
    parsed = json.loads(value or "null")
    return parsed if type(parsed) in (int, float) else None


def _rank(label: Settings) -> list[tuple[float, str]]:
    return [(number_of(value) or 0, value or "") for value in label.values()]
