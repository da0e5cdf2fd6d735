"""`twbr sweep`: a grid of runs, on Ray Tune."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from twbr_rllib.cli.console import JsonFlag, print_result, progress_bars
from twbr_rllib.cli.sweep_options import OutFolder, Overrides, SweepFile

if TYPE_CHECKING:
    from twbr_rllib.experiments.preflight import CheckedSweep

FAILED, INTERRUPTED = 1, 130


def command(
    file: SweepFile,
    overrides: Overrides = None,
    out: OutFolder = None,
    address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="A running Ray to use, or `auto`. By default, a local one.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the sweep and list its runs; run none.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a sweep file's grid on Ray Tune.

    Run again, it skips the cells that have finished. It exits with status 1 if a trial fails.
    """
    checked = check(file, overrides or [], out, address)

    from twbr_rllib.experiments.dry_run import describe_plan
    from twbr_rllib.experiments.summary import folder_status

    if dry_run:
        print_result(*describe_plan(checked), as_json=as_json)
        return
    status = execute(checked, address)
    print_result(*folder_status(checked.folder), as_json=as_json)
    raise typer.Exit(status)


def check(file: str, overrides: list[str], out: Path | None, address: str | None = None) -> "CheckedSweep":
    """The cheapest checks come first, and each is imported only when the last has passed."""
    from twbr_rllib.experiments.capacity import local_capacity, trials_at_a_time
    from twbr_rllib.settings.grid import expand
    from twbr_rllib.settings.sweep import load_sweep

    sweep = load_sweep(file, overrides)
    cells = expand(sweep)
    if address is None:
        trials_at_a_time(sweep.keys.resources, local_capacity(sweep.keys.resources), "this machine")

    from twbr_rllib.experiments.preflight import check_sweep

    with redirect_stdout(sys.stderr), progress_bars() as show:
        checked = check_sweep(sweep, cells, out, show)
    for note in checked.notes:
        print(note, file=sys.stderr)
    return checked


def execute(checked: "CheckedSweep", address: str | None = None) -> int:
    """Gives the exit status."""
    from twbr_rllib.experiments.sweep import run_sweep

    runs, pending = checked.plan.runs, checked.pending
    print(f"{checked.sweep.name}: {len(pending)} to run, {len(runs) - len(pending)} finished before.", file=sys.stderr)
    with redirect_stdout(sys.stderr):
        is_complete = run_sweep(checked, address)
    if not is_complete:
        print("Stopped. The same command runs what is left.", file=sys.stderr)
        return INTERRUPTED
    rows = checked.folder.runs()
    if failed := sum(rows[run.identity.run_id]["status"] == "failed" for run in pending):
        print(f"{failed} failed. The tracebacks are in {checked.folder.path / 'errors'}.", file=sys.stderr)
        return FAILED
    return 0
