"""Tables of single runs and their settings."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from twbr_analysis.cells import Cell
from twbr_analysis.curves import regime_spans
from twbr_analysis.keys import poses_problem, text_of, varying
from twbr_analysis.results import outcomes
from twbr_analysis.study import Study
from twbr_analysis.tables.table import Row, Table, frame_of, place, spread
from twbr_analysis.unaudited import Observation
from twbr_rllib.records.rows import Status

_PLACE = ["task", "shift_level", "arm", "seed"]
_NOT_MEASURES = ["settings", "versions", "folder", "condition"]


def recorded_tables(study: Study) -> Iterator[Table]:
    runs = study.results.runs
    begun, missing = runs[runs["status"] != Status.FINISHED], study.results.missing
    unfinished = [begun.assign(status=outcomes(begun)), missing.assign(status="missing")]
    rows = pd.concat(unfinished, ignore_index=True)[[*_PLACE, "status", "run_id", "error"]].astype({"seed": int})
    note = "None of these enters a mean or a comparison. A missing run is one that its sweep planned and has not begun."
    yield Table("unfinished", "Unfinished and missing runs", note, rows)
    note = (
        "These runs have no audits. The first return is the first deployed prior's, and the last is from the episodes "
        "that the last deployed policy collected; their intervals are over episodes. The gate's mean is of the last "
        "candidate that passed, and tends to be too high, since passing selected it."
    )
    yield Table("observed", "What the runs' own episodes showed", note, frame_of(map(_observed, study.observations)))
    note = "The settings in which each arm differs from the task's first. They share every other."
    rows = frame_of(row for cells in study.tasks.values() for row in _differing_settings(cells, study.methods))
    yield Table("settings", "How the arms differ", note, rows)
    columns = [*_PLACE, *(column for column in runs if column not in (*_PLACE, *_NOT_MEASURES))]
    yield Table("runs", "Every run", "", runs[columns])
    places = runs[[*_PLACE, "run_id"]]
    gates = study.results.gates.drop(columns=["task", "condition", "arm"])
    note = "A candidate passes when its lower bound reaches the bar, and is harmful when its upper is below the floor."
    yield Table("verdicts", "Every verdict of the gate", note, places.merge(gates, on="run_id"))
    yield Table("regimes", "Every run's regimes", "", places.merge(regime_spans(study.results.progress), on="run_id"))


def _observed(observation: Observation) -> Row:
    passed = observation.last_pass
    gate = {"gate_mean": "mean", "gate_lower_bound": "lower", "bar": "bar"}
    return {
        **place(observation.cell),
        "seed": observation.seed,
        "status": observation.cell.runs.loc[observation.seed, "status"],
        **spread("first_return", observation.first_return),
        **spread("last_return", observation.last_return),
        **{name: np.nan if passed is None else passed[column] for name, column in gate.items()},
    }


def _differing_settings(cells: Sequence[Cell], methods: Sequence[str]) -> Iterator[Row]:
    in_order = sorted(cells, key=lambda cell: (cell.method not in methods, cell.is_variant))
    (reference, usual), *others = {cell.arm: cell.labels.settings for cell in in_order}.items()
    for arm, settings in others:
        keys = [key for key in varying([usual, settings]) if key != "method" and not poses_problem(key)]
        changes = ", ".join(f"{key}={text_of(settings.get(key))}" for key in keys)
        yield {"task": cells[0].task, "arm": arm, "differs_from": reference, "in": changes or "name only"}
