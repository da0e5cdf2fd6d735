"""The report's tables, as text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from twbr_analysis.cells import Cell, Comparison
from twbr_analysis.estimates import Estimate, estimate_probability
from twbr_analysis.gating import gate_record
from twbr_analysis.labels import family_of, group, name_of, pick, poses_problem, text_of, varying
from twbr_analysis.metrics import ADMIT_RATE, Metric
from twbr_analysis.study import Study
from twbr_analysis.wording import INTERVAL, interval, number
from twbr_rllib.records.rows import Status, Verdict

Row = Sequence[str]
_NOTHING = "not measured"


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    header: Row
    rows: Sequence[Row]


def build_tables(study: Study) -> list[Table]:
    """Every table that has a row."""
    tables = [_cells(study), _differences(study), _floor(study), _gates(study), _gaps(study), *_settings(study.cells)]
    return [table for table in tables if table.rows]


def _cells(study: Study) -> Table:
    return Table(
        f"{study.metric.title.capitalize()} in each cell",
        "A cell's runs differ in their seed alone. Means and Student's intervals are over its finished runs.",
        ["Condition", "Arm", "Runs", "Mean", INTERVAL, "Admit rate", "Seed: value"],
        [_cell_row(cell, study.metric) for cell in study.cells],
    )


def _cell_row(cell: Cell, metric: Metric) -> Row:
    counts = {status: (cell.runs["status"] == status).sum() for status in Status} | {"missing": len(cell.missing_seeds)}
    runs = ", ".join(f"{count} {status}" for status, count in counts.items() if count)
    values = cell.finished[metric.column].dropna()
    seeds = "; ".join(f"{seed}:\N{NO-BREAK SPACE}{number(value)}" for seed, value in values.items())
    admitted, _ = _mean_and_interval(ADMIT_RATE.estimate(cell.finished))
    return [cell.condition, cell.arm, runs, *_mean_and_interval(metric.estimate(cell.finished)), admitted, seeds]


def _mean_and_interval(estimate: Estimate | None) -> Row:
    return [number(estimate.mean), interval(estimate)] if estimate else [_NOTHING, ""]


def _differences(study: Study) -> Table:
    return Table(
        f"Paired differences from {study.baseline}",
        f"The arm's {study.metric.title} less the baseline's, seed by seed, over the seeds that both finished.",
        ["Condition", "Arm", "Baseline", "Pairs", "Difference", INTERVAL, "Reading"],
        [_difference_row(comparison) for comparison in study.comparisons],
    )


def _difference_row(comparison: Comparison) -> Row:
    cell, difference = comparison.cell, comparison.difference
    rival = comparison.baseline.arm if comparison.baseline else "none with matching settings"
    if difference is None:
        return [cell.condition, cell.arm, rival, "0", "", "", "unpaired"]
    reading = {1: "higher", -1: "lower", 0: "not separated"}[difference.sign]
    return [cell.condition, cell.arm, rival, str(len(difference.values)), *_mean_and_interval(difference), reading]


def _floor(study: Study) -> Table:
    rows = [
        [cell.condition, cell.arm, f"{sum(chance.values):.0f} of {len(chance.values)}", interval(chance)]
        for cell in study.cells
        if (chance := estimate_probability(cell.finished["floor_violated"]))
    ]
    note = "Finished runs whose deployed policy fell below the floor. The interval is Clopper and Pearson's."
    return Table("Floor violations", note, ["Condition", "Arm", "Runs", f"{INTERVAL} for the chance"], rows)


def _gates(study: Study) -> Table:
    header = ["Condition", "Arm", *(verdict.capitalize() for verdict in Verdict), "Share of the budget", "Bound"]
    rows = []
    for cell in study.cells:
        if record := gate_record(cell.finished, study.results.gates):
            bounds = [f"{bound} (guaranteed)" for bound in record.guaranteed_bounds]
            bounds += [f"{bound} (approximate)" for bound in record.approximate_bounds]
            verdicts = map(str, record.verdicts.values())
            rows.append([cell.condition, cell.arm, *verdicts, f"{record.budget_share:.0%}", ", ".join(bounds)])
    return Table("The gate's verdicts and cost", "Totals over each cell's finished runs.", header, rows)


def _gaps(study: Study) -> Table:
    runs = study.results.runs
    unfinished = runs.loc[runs["status"] != Status.FINISHED, ["condition", "arm", "seed", "status", "run_id", "error"]]
    rows = [["" if pd.isna(value) else str(value) for value in run] for run in unfinished.itertuples(index=False)]
    rows += [
        [absence.condition, absence.arm, "all" if absence.seed is None else str(absence.seed), "missing", "", ""]
        for absence in study.absences
    ]
    note = "A missing run is one that the rest of the grid suggests: it was excluded, or has not started."
    return Table("Unfinished and missing runs", note, ["Condition", "Arm", "Seed", "Status", "Run", "Error"], rows)


def _settings(cells: Sequence[Cell]) -> Iterator[Table]:
    for family in group(cells, lambda cell: family_of(cell.labels.settings)):
        arms = {cell.arm: cell.labels.settings for cell in family}
        keys = [key for key in varying(arms.values()) if key != "method" and not poses_problem(key)]
        name = name_of(pick(family[0].labels.settings, ["env", "shift.kind"]))
        rows = [[key, *(text_of(settings.get(key)) for settings in arms.values())] for key in keys]
        yield Table(f"How the arms differ on {name}", "They share every other setting.", ["Setting", *arms], rows)
