"""`twbr run`: one cell, in this process."""

import sys
from contextlib import redirect_stdout, suppress
from typing import TYPE_CHECKING

import typer

from twbr_rllib.cli.console import JsonFlag, print_result, progress_bars, telling_once
from twbr_rllib.cli.sweep_options import CacheFolder, OutFolder, Overrides, SweepFile, using_cache
from twbr_rllib.errors import InputError

if TYPE_CHECKING:
    from twbr_rllib.records.messages import ShowProgress
    from twbr_rllib.sweep.preflight import CheckedSweep
    from twbr_rllib.sweep.signals import StopRequest

_NOT_REPEATED = (
    "This run has finished before, so nothing was played, and this is its stored result. To run afresh, give another "
    "seed=N or another --out. Each run has its own chance, gate.delta, of a wrong certificate."
)


def command(
    file: SweepFile,
    overrides: Overrides = None,
    out: OutFolder = None,
    cache_dir: CacheFolder = None,
    as_json: JsonFlag = False,
) -> None:
    """Run one cell in this process, without Ray.

    A debugger works here, and the tables are a sweep's. Of several cells it runs the first: choose with KEY=VALUE.
    Run again, it goes on from its checkpoint. A finished run is repeated only on a shipped simulator.
    """
    from twbr_rllib.settings.sweep import load_sweep
    from twbr_rllib.sweep.capacity import local_device
    from twbr_rllib.sweep.search import cells_of

    sweep = load_sweep(file, overrides or [])
    cells, device = cells_of(sweep), local_device(sweep.keys.resources)

    from twbr_rllib.sweep.preflight import check_sweep
    from twbr_rllib.sweep.signals import StopRequest
    from twbr_rllib.sweep.summary import describe_run, run_label

    stop, has_finished = StopRequest(), False
    with using_cache(cache_dir), redirect_stdout(sys.stderr), progress_bars() as show:
        checked = check_sweep(sweep, cells[:1], out, show)
        [planned] = checked.plan.runs
        if len(cells) > 1:
            print(f"Running the first of {len(cells)} cells: {run_label(vars(planned.identity))}.")
        try:
            with suppress(KeyboardInterrupt), stop.at_once():
                has_finished = _run(checked, device, show, stop)
        except FloatingPointError as divergence:
            raise InputError(str(divergence)) from divergence
    if not has_finished:
        print("Stopped. The same command goes on from here.", file=sys.stderr)
        raise typer.Exit(stop.exit_status)
    print_result(*describe_run(checked.folder, planned.identity.run_id), as_json=as_json)


def _run(checked: "CheckedSweep", device: str, show: "ShowProgress", stop: "StopRequest") -> bool:
    """Whether it finished."""
    from twbr_rllib.envs.registry import is_shipped_simulator
    from twbr_rllib.sweep.in_process import run_in_process
    from twbr_rllib.sweep.recorder import Recorder

    [planned], seconds = checked.plan.runs, checked.sweep.keys.resources.checkpoint_seconds
    identity, settings, tell = planned.identity, planned.settings, telling_once()
    tell(checked.notes)
    with checked.driving_folder() as driver:
        lock = driver.require_lock(identity.run_id)
        row = checked.folder.row(identity.run_id)
        finished = row if row and row["status"] == "finished" else None
        if finished and not is_shipped_simulator(settings.env):
            tell([*(finished["notices"] or "").splitlines(), _NOT_REPEATED])
            return True
        checked.folder.traceback(identity.run_id).unlink()
        recorder = Recorder(checked.folder, identity, lock, only_if_finished=finished is not None)
        return run_in_process(
            settings, recorder, checked.cache_dir, show, tell, device=device, checkpoint_seconds=seconds, stop=stop
        ).done
