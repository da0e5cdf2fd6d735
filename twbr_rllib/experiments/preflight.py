"""Everything that happens before Ray starts or a file is written, so that bad input costs seconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from twbr_rllib.experiments.folder import ResultsFolder
from twbr_rllib.experiments.plan import Plan, PlannedRun, plan_runs
from twbr_rllib.experiments.resume import Resumption, compare, rearrange
from twbr_rllib.records.progress import ShowProgress
from twbr_rllib.settings.cache import default_cache_dir
from twbr_rllib.settings.grid import Cell, overridden_presets
from twbr_rllib.settings.sweep import Sweep


@dataclass(frozen=True)
class CheckedSweep:
    sweep: Sweep
    plan: Plan
    folder: ResultsFolder
    cache_dir: Path
    resumption: Resumption
    notes: list[str]  # sentences for the user

    @property
    def pending(self) -> list[PlannedRun]:
        return [run for run in self.plan.runs if run.identity.run_id not in self.resumption.finished]

    def arrange_folder(self) -> None:
        rearrange(self.folder, self.plan.runs, self.resumption)


def check_sweep(sweep: Sweep, cells: Sequence[Cell], out: Path | None, show: ShowProgress) -> CheckedSweep:
    folder, cache_dir = ResultsFolder((out or Path("results", sweep.name)).absolute()), default_cache_dir()
    folder.require_writable()
    plan = plan_runs(sweep.name, cells, cache_dir, show)
    resumption = compare(folder, plan.runs, sweep.keys.methods)
    obstacles = dict.fromkeys(filter(None, (forecast.obstacle for forecast in plan.forecasts.values())))
    notes = [*plan.warnings, *obstacles, *overridden_presets(sweep, cells), *resumption.notes(folder)]
    return CheckedSweep(sweep, plan, folder, cache_dir, resumption, notes)
