"""The result tables of one or more sweeps, as data frames."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from twbr_analysis.approximate import relabel_progress, relabel_runs
from twbr_analysis.keys import as_json
from twbr_analysis.labels import Labels, label_runs, name_of, without_level
from twbr_analysis.metrics import TD_DRIFT, TD_DRIFT_ADMITTED
from twbr_rllib.errors import InputError
from twbr_rllib.records.manifest import FILE_NAME, LABELS, read_manifest
from twbr_rllib.records.rows import Status
from twbr_rllib.records.storage import Location, Place
from twbr_rllib.records.tables import SCHEMAS, TableName, read_table

NAMES = ["task", "condition", "arm"]
STOPPED_EARLY = "stopped early by the search"


@dataclass(frozen=True, eq=False)
class Results:
    """Each table also has the columns `task`, `condition` and `arm`. Rows equal in them differ in seed alone."""

    runs: pd.DataFrame
    progress: pd.DataFrame
    gates: pd.DataFrame
    missing: pd.DataFrame  # the runs that a sweep planned, and has no row for

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """Read when first asked for, since it is the largest by far. An archive has none."""
        return _read_rows("episodes", self.runs)


def load_results(*folders: Place) -> Results:
    """Every run in these folders, whatever its status. A run that is in several of them counts once."""
    return load_labelled(folders)[0]


def load_labelled(folders: Sequence[Place]) -> tuple[Results, dict[str, Labels]]:
    if not folders:
        raise InputError("No folder was given. Give the folder that a sweep wrote.")
    sources = list(dict.fromkeys(source for folder in folders for source in find_sweeps(Location.of(folder))))
    copies = pd.concat((_read_runs(each).assign(folder=str(each)) for each in sources), ignore_index=True)
    if copies.empty:
        raise InputError(f"There is no run in {', '.join(map(str, sources))} yet. Wait for the sweep to start one.")
    labels = label_runs(copies)
    for name in NAMES:
        copies[name] = [name_of(getattr(labels[run_id], name)) for run_id in copies["run_id"]]
    finished_first = copies.sort_values("status", key=lambda status: status != Status.FINISHED, kind="stable")
    order = ["task", "shift_level", "arm", "seed"]
    runs = relabel_runs(finished_first.drop_duplicates("run_id").sort_values(order, ignore_index=True))
    progress = relabel_progress(_read_rows("progress", runs), runs)
    drifts = progress.groupby("run_id")[[TD_DRIFT.column, TD_DRIFT_ADMITTED.column]].last()
    missing = pd.DataFrame(_missing(sources, copies), columns=[*LABELS, *NAMES]).drop_duplicates("run_id")
    return Results(runs.join(drifts, on="run_id"), progress, _read_rows("gates", runs), missing), labels


def find_sweeps(folder: Location) -> list[Location]:
    """The folder, or if it is not a sweep's, the folders in it that are."""
    if not folder.is_dir() or _is_sweep(folder):
        return [folder]
    return [each for each in folder.glob("[!.]*") if each.is_dir() and _is_sweep(each)] or [folder]


def has_not_begun(folder: Location) -> bool:
    """Whether a sweep has planned its runs there, and written none."""
    return _is_sweep(folder) and not (folder / "runs.parquet").exists()


def outcomes(runs: pd.DataFrame) -> pd.Series:
    """Each run's status, with those that a search gave up on told from those that were interrupted."""
    return runs["status"].mask(runs["stopped_early"].eq(True), STOPPED_EARLY)


def is_archive(folder: str) -> bool:
    return not (Location.of(folder) / "episodes.parquet").exists()


def read_episodes(folder: str, run_id: str | None = None) -> pd.DataFrame:
    if is_archive(folder):
        return SCHEMAS["episodes"].empty_table().to_pandas()
    return read_table(folder, "episodes", run_id)


def _is_sweep(folder: Location) -> bool:
    return (folder / "runs.parquet").exists() or (folder / FILE_NAME).exists()


def _read_runs(folder: Location) -> pd.DataFrame:
    return SCHEMAS["runs"].empty_table().to_pandas() if has_not_begun(folder) else read_table(folder, "runs")


def _read_rows(name: TableName, runs: pd.DataFrame) -> pd.DataFrame:
    parts = []
    for folder, own in runs.groupby("folder"):
        rows = read_episodes(str(folder)) if name == "episodes" else read_table(str(folder), name)
        parts.append(rows.merge(own[["run_id", *NAMES]], on="run_id"))
    return pd.concat(parts, ignore_index=True)


def _missing(sources: Sequence[Location], copies: pd.DataFrame) -> Iterator[dict]:
    """A missing run is named as the runs of its cell are, or else by what its sweep planned."""
    present, cell = set(copies["run_id"]), ["env", "shift_kind", "shift_level", "method", "variant"]
    for source in sources:
        own = copies.loc[copies["folder"] == str(source), [*cell, *NAMES]].fillna({"shift_kind": ""})
        known = {tuple(run[key] for key in cell): run for run in own.to_dict("records")}
        manifest = read_manifest(source)
        for run in manifest.runs if manifest else []:
            if run["run_id"] not in present:
                sibling = known.get(tuple("" if run[key] is None else run[key] for key in cell))
                yield run | ({name: sibling[name] for name in NAMES} if sibling else _planned_names(run))


def _planned_names(run: dict) -> dict[str, str]:
    values = {"env": run["env"], "shift.kind": run["shift_kind"], "shift.level": run["shift_level"]}
    condition = {key: None if value is None else as_json(value) for key, value in values.items()}
    arm = f"{run['method']} ({run['variant']})" if run["variant"] else run["method"]
    return {"task": name_of(without_level(condition)), "condition": name_of(condition), "arm": arm}
