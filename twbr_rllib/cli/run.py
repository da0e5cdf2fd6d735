"""`twbr run`: one cell, in this process."""

import sys

from twbr_rllib.cli.console import JsonFlag, print_result, progress_bars
from twbr_rllib.cli.sweep_options import OutFolder, Overrides, SweepFile


def command(file: SweepFile, overrides: Overrides = None, out: OutFolder = None, as_json: JsonFlag = False) -> None:
    """Run one cell in this process, without Ray.

    A debugger works here, and the tables are a sweep's. Of several cells it runs the first: choose with KEY=VALUE.
    """
    from contextlib import redirect_stdout

    from twbr_rllib.experiments.capacity import local_device
    from twbr_rllib.settings.grid import expand
    from twbr_rllib.settings.sweep import load_sweep

    sweep = load_sweep(file, overrides or [])
    cells, device = expand(sweep), local_device(sweep.keys.resources)

    from twbr_rllib.experiments.in_process import run_in_process
    from twbr_rllib.experiments.preflight import check_sweep
    from twbr_rllib.experiments.recorder import Recorder
    from twbr_rllib.experiments.summary import describe_run, run_label

    with redirect_stdout(sys.stderr), progress_bars() as show:
        checked = check_sweep(sweep, cells[:1], out, show)
        [planned] = checked.plan.runs
        if len(cells) > 1:
            print(f"Running the first of {len(cells)} cells: {run_label(vars(planned.identity))}.")
        for note in checked.notes:
            print(note)
        checked.arrange_folder()
        recorder = Recorder(checked.folder, planned.identity, only_if_finished=not checked.pending)
        for notice in run_in_process(planned.settings, recorder, checked.cache_dir, show, device).notices:
            if notice not in checked.notes:
                print(notice)
    print_result(*describe_run(checked.folder, planned.identity.run_id), as_json=as_json)
