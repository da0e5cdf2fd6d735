"""The columns of the runs table that a report can compare."""

import math
from dataclasses import dataclass, fields

import pandas as pd

from twbr_analysis.estimates import Estimate, estimate_mean, estimate_probability
from twbr_rllib.errors import InputError
from twbr_rllib.records.rows import RunSummary


@dataclass(frozen=True)
class Metric:
    column: str
    title: str
    better: int = 0  # 1 if more is better, -1 if less is, and 0 if neither
    limits: tuple[float, float] = (-math.inf, math.inf)
    is_event: bool = False

    @property
    def heading(self) -> str:
        return self.title[0].upper() + self.title[1:]

    def estimate(self, by_seed: pd.Series) -> Estimate | None:
        estimate = (estimate_probability if self.is_event else estimate_mean)(by_seed)
        return estimate and estimate.within(*self.limits)


FINAL_RETURN = Metric("final_return", "final return", 1)
MEAN_RETURN = Metric("mean_return", "mean return", 1)
PLAYED_RETURN = Metric("played_return", "played return", 1)  # of all the budget's episodes, whoever played them
FINAL_GAIN = Metric("final_gain", "final gain", 1)
BEST_GAIN = Metric("best_gain", "best gain", 1)
WORST_DROP = Metric("worst_drop", "worst drop", 1)  # a return less the best prior's, so a drop is negative
WORST_EPISODE = Metric("worst_episode", "worst episode", 1)
STABILITY_GAP = Metric("stability_gap", "stability gap", -1, (0, math.inf))
VIOLATION = Metric("floor_violated", "violation probability", -1, (0, 1), is_event=True)
WORST_VIOLATION = Metric("worst_violated", "worst policy's violation probability", -1, (0, 1), is_event=True)
FAILURES = Metric("failures", "number of failures", -1, (0, math.inf))
CANDIDATE_FAILURES = Metric("candidate_failures", "number of candidates' failures", -1, (0, math.inf))
ADMIT_RATE = Metric("admit_rate", "admit rate", 0, (0, 1))
TD_DRIFT = Metric("td_drift", "TD drift", 0, (0, math.inf))
TD_DRIFT_ADMITTED = Metric("td_drift_admitted", "TD drift, admitted rows", 0, (0, math.inf))

RETURNS = (FINAL_RETURN, MEAN_RETURN, PLAYED_RETURN, FINAL_GAIN, BEST_GAIN)
COUNTS = (FAILURES, CANDIDATE_FAILURES)
STABILITY = (STABILITY_GAP, WORST_DROP, VIOLATION, WORST_VIOLATION)
DIAGNOSTICS = (ADMIT_RATE, TD_DRIFT, TD_DRIFT_ADMITTED)

_WORST_RETURN = Metric("worst_return", "worst return", 1)
_NUMBERS = [field.name for field in fields(RunSummary) if field.type in (int, float, int | None, float | None)]
_METRICS = {column: Metric(column, column.replace("_", " ")) for column in _NUMBERS} | {
    metric.column: metric
    for metric in (*RETURNS, *COUNTS, STABILITY_GAP, WORST_DROP, WORST_EPISODE, *DIAGNOSTICS, _WORST_RETURN)
}


def find_metric(column: str) -> Metric:
    if column not in _METRICS:
        raise InputError(f"{column!r} is not a metric. Choose one of: {', '.join(_METRICS)}.")
    return _METRICS[column]
