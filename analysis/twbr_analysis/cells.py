"""Cells: the runs that differ in their seed alone."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from twbr_analysis.estimates import Estimate
from twbr_analysis.keys import Settings, number_of
from twbr_analysis.labels import Labels, name_of
from twbr_analysis.metrics import Metric
from twbr_rllib.records.rows import Status

BUDGET = "budget"  # as a value of `returns_from`


@dataclass(frozen=True, eq=False)
class Cell:
    labels: Labels
    runs: pd.DataFrame  # of every status, indexed by seed
    _values: dict[str, pd.Series] = field(default_factory=dict)

    @cached_property
    def task(self) -> str:
        return name_of(self.labels.task)

    @cached_property
    def condition(self) -> str:
        return name_of(self.labels.condition)

    @cached_property
    def arm(self) -> str:
        return name_of(self.labels.arm)

    @cached_property
    def method(self) -> str:
        return self.runs["method"].iloc[0]

    @cached_property
    def env(self) -> str:
        return self.runs["env"].iloc[0]

    @cached_property
    def level(self) -> float:
        return float(self.runs["shift_level"].iloc[0])

    @property
    def is_variant(self) -> bool:
        return len(self.labels.arm) > 1

    @property
    def is_gated(self) -> bool:
        return self.labels.settings.get("gate.enabled") != "false"

    @property
    def budget(self) -> int:
        """As planned."""
        return int(number_of(self.labels.settings["budget"]) or 0)

    @cached_property
    def longest_budget(self) -> int:
        """A run can go on past the planned one, to certify its policy."""
        return int(self.runs["budget"].max())

    @cached_property
    def from_budget(self) -> int:
        """How many of its runs took their returns from the budget's own episodes, for want of audits."""
        return int(self.runs["returns_from"].eq(BUDGET).sum())

    @cached_property
    def finished(self) -> pd.DataFrame:
        return self.runs[self.runs["status"] == Status.FINISHED]

    def values(self, column: str) -> pd.Series:
        """By seed, for the finished runs that measured it."""
        if column not in self._values:
            values = self.finished[column].to_numpy(float, na_value=np.nan)
            measured = np.isfinite(values)
            self._values[column] = pd.Series(values[measured], self.finished.index[measured])
        return self._values[column]

    def estimate(self, metric: Metric) -> Estimate | None:
        return metric.estimate(self.values(metric.column))


def find_cells(runs: pd.DataFrame, labels: Mapping[str, Labels]) -> list[Cell]:
    # By the labels themselves, since two different ones might print alike.
    names = [repr((labels[run_id].condition, labels[run_id].arm)) for run_id in runs["run_id"]]
    cells = [Cell(labels[own["run_id"].iloc[0]], own.set_index("seed")) for _, own in runs.groupby(np.array(names))]
    return sorted(cells, key=lambda cell: (_rank(cell.labels.task), cell.level, _rank(cell.labels.arm)))


def runs_of(cells: Iterable[Cell]) -> pd.DataFrame:
    return pd.concat(cell.runs for cell in cells)


def _rank(label: Settings) -> list[tuple[float, str]]:
    return [(number_of(value) or 0, value or "") for value in label.values()]
