"""Each run's regimes and verdicts along its budget. The page draws them itself, so a thousand runs cost little."""

from collections import defaultdict
from dataclasses import dataclass

import pandas as pd

from twbr_analysis.cells import Cell
from twbr_analysis.wording import number
from twbr_rllib.records.rows import Reason

_REASONS = {
    Reason.FAILURES: "; held back by its failures",
    Reason.COST: "; held back by its cost",
    Reason.WORSE: "; the deployed policy is better",
}


@dataclass(frozen=True)
class Span:
    regime: str
    start: float  # in percent of the budget, like every place here
    width: float


@dataclass(frozen=True)
class Mark:
    verdict: str
    place: float
    detail: str


@dataclass(frozen=True)
class Timeline:
    cell: Cell
    seed: int
    status: str
    spans: list[Span]
    marks: list[Mark]


def find_timelines(cells: list[Cell], regimes: pd.DataFrame, verdicts: pd.DataFrame) -> list[Timeline]:
    """For the runs that had a regime or a verdict."""
    scales = {run: 100 / budget for cell in cells for run, budget in cell.runs[["run_id", "budget"]].to_numpy()}
    spans, marks = defaultdict(list), defaultdict(list)
    for run, regime, start, end in regimes[["run_id", "regime", "start", "end"]].to_numpy():
        spans[run].append(Span(regime, start * scales[run], (end - start) * scales[run]))
    columns = ["run_id", "verdict", "guaranteed", "reason", "steps", "mean", "lower", "bar"]
    for run, verdict, is_guaranteed, reason, steps, *numbers in verdicts[columns].to_numpy():
        mean, lower, bar = map(number, numbers)
        bound = "lower bound" if is_guaranteed else "approximate lower bound"
        detail = f"{verdict} at step {steps:,}: mean {mean}, {bound} {lower}, bar {bar}{_REASONS.get(reason, '')}"
        marks[run].append(Mark(verdict, steps * scales[run], detail))
    return [
        Timeline(cell, seed, status, spans[run], marks[run])
        for cell in cells
        for seed, run, status in cell.runs[["run_id", "status"]].itertuples()
        if spans[run] or marks[run]
    ]
