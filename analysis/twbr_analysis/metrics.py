"""The columns of the runs table that a report can compare."""

from dataclasses import dataclass, fields

import pandas as pd

from twbr_analysis.estimates import Estimate, estimate_mean, estimate_share
from twbr_rllib.errors import InputError
from twbr_rllib.records.rows import RunSummary

_BETTER = {
    "final_return": 1,
    "mean_return": 1,
    "final_gain": 1,
    "best_gain": 1,
    "worst_drop": 1,  # a return less the best prior's, so a drop is negative
    "stability_gap": -1,
}


@dataclass(frozen=True)
class Metric:
    column: str

    @property
    def title(self) -> str:
        return self.column.replace("_", " ")

    @property
    def better(self) -> int:
        """1 if more is better, -1 if less is, and 0 if neither."""
        return _BETTER.get(self.column, 0)

    def estimate(self, runs: pd.DataFrame) -> Estimate | None:
        return (estimate_share if self == ADMIT_RATE else estimate_mean)(runs[self.column])


ADMIT_RATE = Metric("admit_rate")


def find_metric(column: str) -> Metric:
    known = [field.name for field in fields(RunSummary) if field.type in (int, float, int | None, float | None)]
    if column not in known:
        raise InputError(f"{column!r} is not a metric. Choose one of: {', '.join(known)}.")
    return Metric(column)
