"""The result tables of one or more sweeps, as data frames."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from twbr_analysis.labels import label_runs, name_of
from twbr_rllib.errors import InputError
from twbr_rllib.records.rows import Status
from twbr_rllib.records.tables import TableName, read_table


@dataclass(frozen=True, eq=False)
class Results:
    """The four tables. Each also has the columns `condition` and `arm`: rows equal in both differ in seed alone."""

    runs: pd.DataFrame
    progress: pd.DataFrame
    gates: pd.DataFrame
    episodes: pd.DataFrame


def load_results(*folders: str | Path) -> Results:
    """Every run in these sweeps' folders, whatever its status. A run that is in several of them counts once."""
    runs = _read_runs(folders)
    labels = label_runs(runs)
    runs["condition"] = [name_of(label.condition) for label in labels]
    runs["arm"] = [name_of(label.arm) for label in labels]
    return Results(runs, _read_rows("progress", runs), _read_rows("gates", runs), _read_rows("episodes", runs))


def _read_runs(folders: tuple[str | Path, ...]) -> pd.DataFrame:
    if not folders:
        raise InputError("No folder was given. Give the folder that a sweep wrote.")
    runs = pd.concat(read_table(Path(folder).expanduser(), "runs").assign(folder=str(folder)) for folder in folders)
    if runs.empty:
        raise InputError(f"There is no run in {', '.join(map(str, folders))} yet. Wait for the sweep to start one.")
    finished_first = runs.sort_values("status", key=lambda status: status != Status.FINISHED, kind="stable")
    order = ["env", "shift_kind", "shift_level", "method", "seed", "run_id"]
    return finished_first.drop_duplicates("run_id").sort_values(order, ignore_index=True)


def _read_rows(name: TableName, runs: pd.DataFrame) -> pd.DataFrame:
    parts = [
        read_table(Path(str(folder)).expanduser(), name).merge(own[["run_id", "condition", "arm"]], on="run_id")
        for folder, own in runs.groupby("folder")
    ]
    return pd.concat(parts, ignore_index=True)
