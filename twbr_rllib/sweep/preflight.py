"""Everything that happens before Ray starts or a file is written, so that bad input costs seconds."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from twbr_rllib.records.folder import ResultsFolder, Row
from twbr_rllib.records.messages import ShowProgress
from twbr_rllib.records.rows import Status
from twbr_rllib.records.storage import Location, Place
from twbr_rllib.settings.grid import Cell, overridden_presets
from twbr_rllib.settings.paths import default_cache_dir
from twbr_rllib.settings.sweep import Sweep
from twbr_rllib.settings.sweep_keys import Asha
from twbr_rllib.sweep.locks import Driver, driving
from twbr_rllib.sweep.plan import PlannedRun, SweepPlan, plan_runs
from twbr_rllib.sweep.resume import (
    Resumption,
    compare,
    keeping_earlier_ids,
    rearrange,
    refuse_other_settings,
    settings_note,
)


@dataclass(frozen=True)
class Selection:
    """Which of a sweep's runs this driver is asked for."""

    shard: int = 0
    shards: int = 1
    rerun_failed: bool = False


@dataclass(frozen=True)
class CheckedSweep:
    sweep: Sweep
    plan: SweepPlan
    folder: ResultsFolder
    cache_dir: Path
    resumption: Resumption
    notes: list[str]  # sentences for the user
    selection: Selection

    @cached_property
    def selected(self) -> list[PlannedRun]:
        """Dealt out in the order of their ids, so that no shard gets all the runs of a costly method."""
        shard, shards = self.selection.shard, self.selection.shards
        ids = set(sorted(run.identity.run_id for run in self.plan.runs)[shard % shards :: shards])
        return [run for run in self.plan.runs if run.identity.run_id in ids]

    @cached_property
    def pending(self) -> list[PlannedRun]:
        settled = {run_id for run_id, state in self.resumption.states.items() if self.is_settled(state)}
        return [run for run in self.selected if run.identity.run_id not in settled]

    @property
    def asha(self) -> Asha | None:
        search = self.sweep.keys.search
        return search.asha if search and search.asha.enabled else None

    def is_settled(self, row: Row) -> bool:
        """Whether this sweep leaves the run as it is."""
        if row["status"] == Status.FAILED:
            return not self.selection.rerun_failed
        return row["status"] == Status.FINISHED or bool(row["stopped_early"] and self.asha)

    @contextmanager
    def driving_folder(self) -> Iterator[Driver]:
        """Joins the folder's drivers, and leaves in it only runs that can be compared with the planned ones."""
        runs, methods = self.plan.runs, self.sweep.keys.methods
        with driving(self.folder, settings_note(runs)) as driver:
            refuse_other_settings(self.folder, driver.notes_of_others(), runs, methods)
            self.folder.create()
            if not self.resumption.is_arranged:
                with driver.waiting_for("folder"):
                    rearrange(self.folder, runs, methods)
            yield driver


def check_sweep(
    sweep: Sweep, cells: Sequence[Cell], out: Place | None, show: ShowProgress, selection: Selection | None = None
) -> CheckedSweep:
    folder, cache_dir = ResultsFolder(Location.of(out or Path("results", sweep.name)).absolute()), default_cache_dir()
    folder.require_writable()
    plan = keeping_earlier_ids(folder, plan_runs(sweep.name, cells, cache_dir, show))
    resumption = compare(folder, plan.runs, sweep.keys.methods)
    notes = [*plan.warnings, *overridden_presets(sweep, cells), *resumption.notes(folder)]
    return CheckedSweep(sweep, plan, folder, cache_dir, resumption, notes, selection or Selection())
