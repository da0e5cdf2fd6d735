"""A sweep's output folder: the four tables, the policies, and a list of the runs that belong there."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from twbr_rllib.errors import InputError
from twbr_rllib.records.files import replacing
from twbr_rllib.records.rows import RunIdentity
from twbr_rllib.records.tables import SCHEMAS, TableName, read_table

FORMAT_VERSION = 1

Row = dict[str, Any]


@dataclass(frozen=True)
class ResultsFolder:
    path: Path

    @property
    def manifest(self) -> Path:
        return self.path / "sweep.json"

    @property
    def superseded(self) -> "ResultsFolder":
        """Holds the runs whose settings were changed since. It is a results folder like any other."""
        return ResultsFolder(self.path / "superseded")

    def policy(self, run_id: str) -> Path:
        return self.path / "policies" / f"{run_id}.safetensors"

    def traceback(self, run_id: str) -> Path:
        return self.path / "errors" / f"{run_id}.txt"

    def runs(self, run_id: str | None = None) -> dict[str, Row]:
        """The rows of the runs table by id, with None for a null."""
        if not (self.path / "runs.parquet").is_dir():
            return {}
        return {row["run_id"]: row for row in self.rows("runs", run_id)}

    def rows(self, table: TableName, run_id: str | None) -> list[Row]:
        """With None for a null."""
        return pa.Table.from_pandas(read_table(self.path, table, run_id), schema=SCHEMAS[table]).to_pylist()

    def planned(self) -> list[str]:
        """The ids of the runs of the last sweep that was started here."""
        if not self.manifest.exists():
            return []
        try:
            manifest = json.loads(self.manifest.read_bytes())
            if manifest["format_version"] > FORMAT_VERSION:
                raise InputError(f"{self.manifest} is from a later release. Upgrade twbr-rllib.")
            return manifest["runs"]
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
            raise InputError(f"{self.manifest} is not the file that twbr writes there. Move it away.") from error

    def require_writable(self) -> None:
        """Writes nothing."""
        nearest = next(path for path in (self.path, *self.path.parents) if os.path.lexists(path))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise InputError(f"Cannot write results: {nearest} is not a folder that you may write. Give another --out.")

    def create(self) -> None:
        try:
            for table in SCHEMAS:
                (self.path / f"{table}.parquet").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot write results to {self.path}: {error.strerror}. Give another --out.") from error

    def write_manifest(self, name: str, run_ids: Sequence[str]) -> None:
        self.planned()  # refuses to replace a file that is not ours
        with replacing(self.manifest) as draft:
            draft.write_text(json.dumps({"format_version": FORMAT_VERSION, "name": name, "runs": run_ids}))

    def move_runs(self, run_ids: Iterable[str], to: "ResultsFolder") -> None:
        """A run's row leaves first and arrives last, so no folder ever lists a run whose other rows are missing."""
        for run_id in run_ids:
            to.create()
            row, *others = [Path(f"{table}.parquet", f"{run_id}.parquet") for table in SCHEMAS]
            in_transit = (self.path / row).replace(to.path / row.with_name(f".{row.name}"))
            for part in (*others, self.policy(run_id).relative_to(self.path)):
                if (self.path / part).exists():
                    (to.path / part).parent.mkdir(exist_ok=True)
                    (self.path / part).replace(to.path / part)
            in_transit.replace(to.path / row)

    def relabel(self, row: Row, identity: RunIdentity) -> None:
        """The same run has another variant in a sweep with another grid."""
        labels = {name: asdict(identity)[name] for name in ("sweep", "variant")}
        if row | labels != row:
            with replacing(self.path / "runs.parquet" / f"{identity.run_id}.parquet") as draft:
                pq.write_table(pa.Table.from_pylist([row | labels], schema=SCHEMAS["runs"]), draft)
