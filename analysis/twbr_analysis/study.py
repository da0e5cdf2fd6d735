"""Results, arranged for one question: which metric, against which baseline, along which setting."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from twbr_analysis.cells import Absence, Cell, Comparison, compare, find_absences, find_cells
from twbr_analysis.labels import is_within
from twbr_analysis.metrics import Metric, find_metric
from twbr_analysis.results import Results, load_results
from twbr_rllib.errors import InputError

_USUAL_BASELINE = "online_only"


@dataclass(frozen=True)
class Study:
    results: Results
    cells: list[Cell]
    absences: list[Absence]
    metric: Metric
    baseline: str | None
    comparisons: list[Comparison]
    by: str


def build_study(folders: Sequence[Path], *, metric: str, baseline: str | None, by: str) -> Study:
    chosen = find_metric(metric)
    results = load_results(*folders)
    cells = find_cells(results.runs)
    _check_axis(by, cells)
    baseline = _choose_baseline(baseline, cells)
    comparisons = compare(cells, baseline, chosen) if baseline else []
    return Study(results, cells, find_absences(cells), chosen, baseline, comparisons, by)


def _choose_baseline(wanted: str | None, cells: Sequence[Cell]) -> str | None:
    methods = sorted({cell.method for cell in cells})
    if wanted is None:
        return _USUAL_BASELINE if _USUAL_BASELINE in methods else None
    if wanted not in methods:
        raise InputError(f"No run has the method {wanted!r}. Choose a baseline from: {', '.join(methods)}.")
    return wanted


def _check_axis(by: str, cells: Sequence[Cell]) -> None:
    if by == "seed":
        raise InputError("A report averages over seeds, so it cannot plot against them. Choose another setting.")
    keys = {key for cell in cells for key in cell.labels.settings}
    if not any(is_within(key, by) for key in keys):
        nearest = difflib.get_close_matches(by, sorted(keys), n=1)
        way_out = f"Did you mean {nearest[0]}?" if nearest else "Give a dotted key that `twbr settings` lists."
        raise InputError(f"No run has the setting {by!r}. {way_out}")
