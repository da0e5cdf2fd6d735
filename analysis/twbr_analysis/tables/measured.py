"""Tables of what each arm measured."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from twbr_analysis.cells import Cell
from twbr_analysis.comparisons import compare
from twbr_analysis.gating import GateRecord, gate_record, ungated_twins
from twbr_analysis.keys import group, number_of
from twbr_analysis.metrics import (
    DIAGNOSTICS,
    FINAL_RETURN,
    MEAN_RETURN,
    PLAYED_RETURN,
    RETURNS,
    STABILITY,
    VIOLATION,
    WORST_DROP,
    WORST_VIOLATION,
    Metric,
)
from twbr_analysis.study import Study
from twbr_analysis.tables.table import Row, Table, frame_of, place, spread
from twbr_rllib.records.rows import Status

_SHARES = (VIOLATION.column, WORST_VIOLATION.column, "admit_rate", "budget_share", "trial_share", "delta")


def measured_tables(study: Study) -> Iterator[Table]:
    extra = [] if study.metric in (*RETURNS, *STABILITY, *DIAGNOSTICS) else [study.metric]
    note = (
        "Means over each cell's finished runs. The mean return is the deployed policy's over the budget, and the "
        "played return that of all the budget's episodes, whoever played them. Gains are over the best prior."
    )
    yield Table("returns", "Returns", note, _cells(study, [*extra, *RETURNS]))
    note = (
        "The stability gap is how far a deployed policy fell below the floor, where fresh episodes confirmed it. "
        "The worst drop is the lowest deployed return less the best prior's."
    )
    yield Table("stability", "Stability", note, _cells(study, STABILITY), _SHARES)
    note = "The last value that each run measured. TD drift is the mean squared TD error on offline rows."
    yield Table("diagnostics", "Admit rate and TD drift", note, _cells(study, DIAGNOSTICS), _SHARES)
    note = (
        "Finished runs that fell below the floor, over a task's shifts, with Clopper-Pearson intervals: as the audits "
        "confirmed it, and as each run's worst policy showed when it was evaluated again on fresh episodes. Delta is "
        "the chance that a gated arm allows itself. The intervals take a seed's runs at each level as independent."
    )
    arms = group(study.cells, lambda cell: (cell.task, cell.arm))
    yield Table("floor", "Floor violations by task", note, frame_of(filter(None, map(_floor, arms))), _SHARES)
    yield from _gate_tables(study)


def _cells(study: Study, metrics: Sequence[Metric]) -> pd.DataFrame:
    missing = study.results.missing.groupby(["condition", "arm"]).size()
    rows = []
    for cell in study.cells:
        counts = {status: (cell.runs["status"] == status).sum() for status in Status if status != Status.FINISHED}
        lost = [*counts.items(), ("missing", missing.get((cell.condition, cell.arm), 0))]
        left_out = ", ".join(f"{count} {status}" for status, count in lost if count) or None
        row = {**place(cell), "seeds": len(cell.finished), "left_out": left_out}
        row["unaudited_runs"] = cell.from_budget or np.nan
        for metric in metrics:
            row |= spread(metric.column, cell.estimate(metric))
        rows.append(row)
    return frame_of(rows)


def _floor(cells: Sequence[Cell]) -> Row | None:
    audited, again = (pd.concat(cell.values(each.column) for cell in cells) for each in (VIOLATION, WORST_VIOLATION))
    if audited.empty:
        return None
    settings = cells[0].labels.settings
    unfinished = [cell.runs.loc[cell.runs["status"] != Status.FINISHED, VIOLATION.column] for cell in cells]
    lost, broken = sum(map(len, unfinished)), sum(int(flags.eq(True).sum()) for flags in unfinished)
    return {
        "task": cells[0].task,
        "arm": cells[0].arm,
        "delta": number_of(settings.get("gate.delta")) if settings.get("gate.enabled") == "true" else None,
        "runs": len(audited),
        "left_out": f"{lost} unfinished, {broken} of them below the floor" if lost else None,
        "violations": int(audited.sum()),
        **spread(VIOLATION.column, VIOLATION.estimate(audited)),
        "evaluated_again": len(again) or None,
        "below_again": int(again.sum()) if len(again) else None,
        **spread(WORST_VIOLATION.column, WORST_VIOLATION.estimate(again)),
    }


def _gate_tables(study: Study) -> Iterator[Table]:
    records = {cell: record for cell in study.cells if (record := gate_record(cell.finished, study.results.gates))}
    note = "The shares of a run's steps that went to gates and to trials, and the verdicts of the finished runs."
    yield Table("gate_cost", "What the gate cost", note, frame_of(map(_cost, records, records.values())), _SHARES)
    note = (
        "A gate episode runs an uncertified candidate on the target. Harmful episodes are those of candidates that "
        "were then judged harmful. Counts are totals over the finished runs; the floor is their mean."
    )
    yield Table("gate_risk", "What the gate risked", note, frame_of(map(_risk, records, records.values())))
    note = (
        "A gated arm less its twin, which has the same settings with the gate off, seed by seed. The played return "
        "shows the gate's cost. The mean return is the deployed policy's, and leaves out what the trials earned."
    )
    yield Table(
        "gate_effect", "What the gate changed", note, frame_of(_effect(*pair) for pair in ungated_twins(study.cells))
    )


def _cost(cell: Cell, record: GateRecord) -> Row:
    bounds = [f"{bound} (guaranteed)" for bound in record.guaranteed_bounds]
    bounds += [f"{bound} (approximate)" for bound in record.approximate_bounds]
    verdicts = {verdict.value: count for verdict, count in record.verdicts.items()}
    share = {**spread("budget_share", record.budget_share), **spread("trial_share", record.trial_share)}
    return {**place(cell), "seeds": record.runs, **share, **verdicts, "bound": ", ".join(bounds)}


def _risk(cell: Cell, record: GateRecord) -> Row:
    return {
        **place(cell),
        "episodes": record.episodes,
        "harmful_episodes": record.harmful_episodes,
        "failed_episodes": record.failures,
        "worst_episode": record.worst_episode,
        "floor": cell.values("floor").mean(),
    }


def _effect(cell: Cell, twin: Cell) -> Row:
    row = {**place(cell), "twin": twin.arm}
    for metric in (PLAYED_RETURN, MEAN_RETURN, FINAL_RETURN, WORST_DROP):
        row |= spread(metric.column, compare(cell, twin, metric).difference)
    return row
