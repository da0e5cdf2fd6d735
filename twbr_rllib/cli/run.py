"""`twbr run`: one cell, in this process."""

import sys
from contextlib import redirect_stdout, suppress

import typer

from twbr_rllib.cli.console import JsonFlag, print_result, progress_bars, telling_once
from twbr_rllib.cli.sweep_options import CacheFolder, OutFolder, Overrides, SweepFile, using_cache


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
        with suppress(KeyboardInterrupt), stop.at_once():
            from twbr_rllib.sweep.in_process import run_first_cell  # torch is slow to load

            has_finished = run_first_cell(checked, device, show, telling_once(), stop)
    if not has_finished:
        print("Stopped. The same command goes on from here.", file=sys.stderr)
        raise typer.Exit(stop.exit_status)
    print_result(*describe_run(checked.folder, planned.identity.run_id), as_json=as_json)
