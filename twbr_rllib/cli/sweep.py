"""`twbr sweep`: a grid of runs, on Ray Tune."""

import re
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from enum import StrEnum
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from twbr_rllib.cli.console import JsonFlag, print_result, progress_bars
from twbr_rllib.cli.sweep_options import CacheFolder, OutFolder, Overrides, SweepFile, using_cache
from twbr_rllib.errors import InputError

if TYPE_CHECKING:
    from twbr_rllib.sweep.preflight import CheckedSweep

FAILED = 1


class Rerun(StrEnum):
    FAILED = "failed"


Address = Annotated[
    str | None,
    typer.Option(
        metavar="URL|HOST:PORT",
        help="A cluster's dashboard, to submit a job; or, on one of its nodes, its head or `auto`. By default, a Ray "
        "of its own.",
    ),
]
NoFollow = Annotated[bool, typer.Option("--no-follow", help="Return as soon as the job is submitted.")]
Shard = Annotated[str | None, typer.Option(metavar="I/N", help="Run only part I of N. Count from 0 or from 1.")]
RerunChoice = Annotated[Rerun | None, typer.Option(help="Try the runs that failed again, from their checkpoints.")]
NoMlflow = Annotated[bool, typer.Option("--no-mlflow", help="Write only the tables. `twbr mlflow sync` copies them.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Check the sweep and list its runs; run none.")]


def command(
    file: SweepFile,
    overrides: Overrides = None,
    out: OutFolder = None,
    address: Address = None,
    no_follow: NoFollow = False,
    shard: Shard = None,
    rerun: RerunChoice = None,
    cache_dir: CacheFolder = None,
    no_mlflow: NoMlflow = False,
    dry_run: DryRun = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a sweep file's grid on Ray Tune.

    Run again, it goes on from its checkpoints, and runs the cells that are new. It exits with status 1 if a run fails.
    """
    job_server = address if address and address.lower().startswith(("http://", "https://")) else None
    if no_follow and not job_server:
        raise InputError("--no-follow is for a job. Give --address the URL of a cluster's dashboard.")
    if job_server and not dry_run:
        options = {"--shard": shard, "--rerun": rerun, "--cache-dir": cache_dir and cache_dir.expanduser().absolute()}
        words = [f"{name}={value}" for name, value in options.items() if value] + ["--no-mlflow"] * no_mlflow
        _parse_shard(shard or "0/1")
        raise typer.Exit(_submit(file, overrides or [], words, out, job_server, follow=not no_follow, as_json=as_json))
    with using_cache(None if job_server else cache_dir):
        checked = check(file, overrides or [], out, address, shard=shard, rerun=rerun)
        if dry_run:
            from twbr_rllib.sweep.dry_run import describe_plan

            print_result(*describe_plan(checked), as_json=as_json)
        else:
            status = execute(checked, address, mlflow=not no_mlflow)
            print_result(*outcome(checked), as_json=as_json)
            raise typer.Exit(status)


def check(
    file: str,
    overrides: list[str],
    out: str | None,
    address: str | None = None,
    *,
    shard: str | None = None,
    rerun: Rerun | None = None,
) -> "CheckedSweep":
    """The cheapest checks come first, and each is imported only when the last has passed."""
    part, parts = _parse_shard(shard or "0/1")

    from twbr_rllib.settings.sweep import load_sweep
    from twbr_rllib.sweep.capacity import local_capacity, trials_at_a_time
    from twbr_rllib.sweep.search import cells_of

    sweep = load_sweep(file, overrides)
    cells = cells_of(sweep)
    if address is None:
        trials_at_a_time(sweep.keys.resources, local_capacity(sweep.keys.resources), "this machine")

    from twbr_rllib.sweep.preflight import Selection, check_sweep

    with redirect_stdout(sys.stderr), progress_bars() as show:
        checked = check_sweep(sweep, cells, out, show, Selection(part, parts, rerun is Rerun.FAILED))
    for note in checked.notes:
        print(note, file=sys.stderr)
    return checked


def execute(checked: "CheckedSweep", address: str | None = None, *, mlflow: bool = True) -> int:
    """Gives the exit status."""
    from twbr_rllib.sweep.driver import run_sweep
    from twbr_rllib.sweep.signals import StopRequest
    from twbr_rllib.sweep.summary import opening_line

    stop, ids = StopRequest(), {run.identity.run_id for run in checked.selected}
    settled = ids - {run.identity.run_id for run in checked.pending}
    print(
        opening_line(checked.sweep.name, len(ids), [checked.resumption.states[one] for one in settled]), file=sys.stderr
    )
    with redirect_stdout(sys.stderr):
        is_complete = run_sweep(checked, address, stop, mlflow=mlflow)
    if not is_complete:
        print("Stopped. The same command goes on from here.", file=sys.stderr)
        return stop.exit_status
    if failed := sum(row["status"] == "failed" for run_id, row in checked.folder.runs().items() if run_id in ids):
        errors = checked.folder.path / "errors"
        print(f"{failed} failed. The tracebacks are in {errors}. `--rerun failed` tries again.", file=sys.stderr)
        return FAILED
    return 0


def outcome(checked: "CheckedSweep") -> tuple[dict[str, Any], str]:
    from twbr_rllib.sweep.search import best_samples
    from twbr_rllib.sweep.summary import folder_status

    result, text = folder_status(checked.folder)
    if checked.sweep.keys.search is None:
        return result, text
    best, best_text = best_samples(checked.plan.runs, {row["run_id"]: row for row in result["runs"]})
    return result | {"best": best}, f"{text}\n\n{best_text}".strip()


def _submit(
    file: str, overrides: list[str], options: list[str], out: str | None, address: str, *, follow: bool, as_json: bool
) -> int:
    """`twbr sweep --address URL`. Gives the exit status."""
    from twbr_rllib.sweep.jobs import Jobs

    jobs = Jobs(address)
    with TemporaryDirectory() as unused:  # the job checks the results folder, which this machine need not see
        checked = check(file, overrides, unused, address)
    job = jobs.submit(checked, overrides, options, out)
    status = jobs.see_off(job, follow=follow)
    if as_json:
        print_result(asdict(jobs.get(job.id)), "", as_json=True)
    return status


def _parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
    if not found or int(found[1]) > int(found[2]) or int(found[2]) == 0:
        raise InputError(f"--shard cannot be {text}. Give I/N, such as 2/8, with I from 0 to N-1 or from 1 to N.")
    return int(found[1]), int(found[2])
