"""The progress table as curves over the budget, and the rows of it that those curves need."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from twbr_analysis.estimates import TAIL
from twbr_analysis.metrics import DIAGNOSTICS
from twbr_analysis.robust import Array

RETURN, BALANCE, FAILURES_SO_FAR = "deployed_return", "balance", "failures"
_STATES = (RETURN, BALANCE, FAILURES_SO_FAR, "regime")  # drawn exactly, at every change
_POINTS = 200  # at which a mean curve is drawn
STRETCHES = 20  # of the budget, for a curve that is too noisy for more


@dataclass(frozen=True, eq=False)
class Curve:
    """One run's value from each of its steps on."""

    steps: Array
    values: Array

    def at(self, steps: Array) -> Array:
        """NaN before its first value."""
        return np.append(np.nan, self.values)[np.searchsorted(self.steps, steps, side="right")]


@dataclass(frozen=True, eq=False)
class Band:
    """A mean over runs, and Student's interval at each point. NaN until every run has a value, and past the last."""

    steps: Array
    mean: Array
    lower: Array
    upper: Array


def run_curves(progress: pd.DataFrame, column: str) -> dict[str, Curve]:
    """By run id, for the runs that recorded the column."""
    known = progress.loc[np.isfinite(progress[column]), ["run_id", "steps", column]]
    steps, values = known["steps"].to_numpy(float), known[column].to_numpy(float)
    return {str(run_id): Curve(steps[rows], values[rows]) for run_id, rows in known.groupby("run_id").indices.items()}


def mean_curve(curves: Sequence[Curve], column: str, budget: int) -> Band:
    steps = _grid(column, budget)
    values = np.array([curve.at(steps) for curve in curves])
    values[:, np.searchsorted(steps, max(curve.steps[-1] for curve in curves)) + 1 :] = np.nan
    count, mean = len(values), values.mean(axis=0)
    reach = stdtrit(count - 1, 1 - TAIL) * values.std(axis=0, ddof=1) / np.sqrt(count) if count > 1 else np.nan
    return Band(steps, mean, mean - reach, mean + reach)


def regime_spans(progress: pd.DataFrame) -> pd.DataFrame:
    """A row for each stretch of steps that a run spent in one regime."""
    changes = progress.loc[_changes(progress, ["regime"]), ["run_id", "regime", "steps"]]
    last = changes["run_id"].map(progress.groupby("run_id")["steps"].max())
    spans = changes.assign(end=changes.groupby("run_id")["steps"].shift(-1).fillna(last).astype(int))
    return spans.rename(columns={"steps": "start"}).dropna(subset="regime")


def thin(progress: pd.DataFrame, budgets: pd.Series) -> pd.DataFrame:
    """Only the rows and columns that a report draws. `budgets` are the planned ones, indexed by run id."""
    is_end = ~progress["run_id"].duplicated() | ~progress["run_id"].duplicated(keep="last")
    keep = _changes(progress, _STATES) | is_end
    for metric in DIAGNOSTICS:
        for run_id, steps in progress.loc[np.isfinite(progress[metric.column])].groupby("run_id")["steps"]:
            sampled = np.append(_grid(metric.column, budgets[run_id]), np.inf)
            in_force = np.searchsorted(steps, sampled, side="right") - 1
            keep.loc[steps.index[in_force[in_force >= 0]]] = True
    drawn = progress.loc[keep, ["run_id", "steps", *_STATES, *(metric.column for metric in DIAGNOSTICS)]]
    return drawn.assign(deployed_hash=progress["deployed_hash"].where(is_end))


def _grid(column: str, budget: int) -> Array:
    return np.linspace(0, budget, (_POINTS if column == RETURN else STRETCHES) + 1)


def _changes(progress: pd.DataFrame, columns: Iterable[str]) -> pd.Series:
    """Whether each row differs from the row before it. A run's rows are together, and in order."""
    now = progress[["run_id", *columns]]
    before = now.shift()
    return ((now != before) & (now.notna() | before.notna())).any(axis="columns")
