"""A sweep's output folder: the four tables, the policies, and a list of the runs that belong there."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from twbr_rllib.errors import InputError
from twbr_rllib.records import manifest
from twbr_rllib.records.rows import RunIdentity, RunSummary, Status
from twbr_rllib.records.storage import Location, Place
from twbr_rllib.records.tables import (
    SCHEMAS,
    RunRows,
    TableName,
    amend_run,
    part_of,
    read_arrow,
    read_part,
    set_status,
    write_run,
)

Row = dict[str, Any]

_DRAFT = re.compile(r"\.([0-9a-f]{32}-.+|(?P<moving>[0-9a-f]+))\.parquet(\.draft)?")


@dataclass(frozen=True, init=False)
class ResultsFolder:
    path: Location

    def __init__(self, path: Place) -> None:
        object.__setattr__(self, "path", Location.of(path))

    @property
    def manifest(self) -> Location:
        return self.path / manifest.FILE_NAME

    @property
    def superseded(self) -> "ResultsFolder":
        """Holds the runs whose settings were changed since. It is a results folder like any other."""
        return ResultsFolder(self.path / "superseded")

    @property
    def checkpoints(self) -> Location:
        return self.path / "checkpoints"

    @property
    def locks(self) -> Location:
        return self.path / ".locks"

    @property
    def has_tables(self) -> bool:
        return (self.path / "runs.parquet").exists()

    def policy(self, run_id: str) -> Location:
        return self.path / "policies" / f"{run_id}.safetensors"

    def to_certify(self, run_id: str) -> Location:
        """What `twbr certify` needs of a run that ended with a policy that is better so far."""
        return self.path / "to-certify" / f"{run_id}.state"

    def traceback(self, run_id: str) -> Location:
        return self.path / "errors" / f"{run_id}.txt"

    def runs(self, run_id: str | None = None) -> dict[str, Row]:
        """The rows of the runs table by id, with None for a null."""
        return {row["run_id"]: row for row in self.rows("runs", run_id)} if self.has_tables else {}

    def row(self, run_id: str) -> Row | None:
        """The run as it stands now, or None if it has not started. It reads no other run's part."""
        return next(iter(read_part(self.path, "runs", run_id).to_pylist()), None)

    def rows(self, table: TableName, run_id: str | None) -> list[Row]:
        """With None for a null."""
        return read_arrow(self.path, table, run_id).to_pylist()

    def planned(self) -> list[str]:
        """The ids of the runs of the last sweep that was started here."""
        found = manifest.read_manifest(self.path)
        return [run["run_id"] for run in found.runs] if found else []

    def require_writable(self) -> None:
        """Writes nothing."""
        if (local := self.path.local) is None:
            bucket = Location(self.path.path.partition("/")[0], self.path.s3_options)
            if not bucket.exists():
                raise InputError(f"There is no bucket {bucket}. Create it, or give another --out.")
            return
        nearest = next(path for path in (local, *local.parents) if os.path.lexists(path))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise InputError(f"Cannot write results: {nearest} is not a folder that you may write. Give another --out.")

    def create(self) -> None:
        for table in SCHEMAS:
            if not (folder := self.path / f"{table}.parquet").exists():
                folder.mkdir()

    def drafts(self) -> list[Location]:
        """Of the tables' parts. Earlier releases wrote theirs inside the tables, where some readers count them."""
        folders = (self.path, self.superseded.path)
        tables = [table for folder in folders for name in SCHEMAS if (table := folder / f"{name}.parquet").is_dir()]
        hidden = (file for folder in (*folders, *tables) for file in folder.glob(".*"))
        return [file for file in hidden if _DRAFT.fullmatch(file.name)]

    def clear_away(self, draft: Location) -> None:
        """A draft of no living writer. If it is the row of a run whose move was cut short, the move is completed."""
        source, to = self.superseded, self
        if self.superseded.path in (draft.parent, draft.parent.parent):
            source, to = to, source
        run_id = (name := _DRAFT.fullmatch(draft.name)) and name["moving"]
        if run_id and not (source.row(run_id) or to.row(run_id)):
            source._complete_move(run_id, draft, to)
        else:
            draft.unlink()

    def move_runs(self, run_ids: Iterable[str], to: "ResultsFolder") -> None:
        """A run's row leaves first and arrives last, so no folder ever lists a run whose other rows are missing."""
        for run_id in run_ids:
            to.create()
            if not (row := part_of(self.path, "runs", run_id)).exists():
                raise InputError(f"The tables in {self.path} were merged, so a run cannot move. Give another --out.")
            row.move(in_transit := to.path / f".{row.name}.draft")
            self._complete_move(run_id, in_transit, to)

    def _complete_move(self, run_id: str, in_transit: Location, to: "ResultsFolder") -> None:
        (_, new_row), *others = zip(self._files(run_id), to._files(run_id), strict=True)
        checkpoints = [(file, to.checkpoints / file.name) for file in self.checkpoints.glob(f"{run_id}-*")]
        for file, new_file in (*others, *checkpoints):
            if file.exists():
                file.move(new_file)
        in_transit.move(new_row)

    def mark(self, identity: RunIdentity, status: Status, error: str | None = None) -> None:
        """Keeps the rows that the run has, if it has any."""
        if self.row(identity.run_id):
            set_status(self.path, identity.run_id, status, error)
        else:
            write_run(self.path, identity, status, RunSummary(), RunRows(), error)

    def relabel(self, identity: RunIdentity) -> None:
        """The same run has another variant in a sweep with another grid. One that is running writes its own row."""
        if (row := self.row(identity.run_id)) and row["status"] != Status.RUNNING:
            amend_run(self.path, identity.run_id, sweep=identity.sweep, variant=identity.variant)

    def _files(self, run_id: str) -> list[Location]:
        """Its row of the runs table comes first."""
        parts = [part_of(self.path, table, run_id) for table in SCHEMAS]
        return [*parts, self.policy(run_id), self.to_certify(run_id), self.traceback(run_id)]


class SavedResults(ResultsFolder):
    """A temporary copy of an RLlib algorithm's results. Only that algorithm can go on with the run."""
