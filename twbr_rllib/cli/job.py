"""`twbr job`: the sweeps that were submitted to a cluster."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from twbr_rllib.cli.console import JsonFlag, print_result

if TYPE_CHECKING:
    from twbr_rllib.sweep.jobs import Jobs

command = typer.Typer(
    help="List, follow, stop and resume sweeps on a cluster.", no_args_is_help=True, rich_markup_mode=None
)

Address = Annotated[str, typer.Option(metavar="URL", help="Ray's dashboard, such as http://head:8265.")]
JobId = Annotated[str, typer.Argument(metavar="JOB", help="The id that `twbr sweep` and `twbr job list` print.")]


@command.command("list")
def list_jobs(address: Address, as_json: JsonFlag = False) -> None:
    """Show the cluster's sweeps, oldest first."""
    jobs = _jobs(address).all()
    lines = [f"{job.id}  {job.started}  {job.status:<9}  {job.sweep}  {job.folder}" for job in jobs]
    text = "\n".join(lines) or f"No sweep has been submitted to {address}."
    print_result({"jobs": [asdict(job) for job in jobs]}, text, as_json=as_json)


@command.command()
def follow(job: JobId, address: Address) -> None:
    """Show a job's output until it ends, and exit with its status. Ctrl-C leaves it running."""
    raise typer.Exit(_jobs(address).follow(job))


@command.command()
def stop(job: JobId, address: Address) -> None:
    """Stop a job, once its trials have written their checkpoints."""
    jobs = _jobs(address)
    status = jobs.stop(job).status
    print(f"Job {job} {status}.", "" if status == "succeeded" else jobs.hint("resume", job))


@command.command()
def resume(
    job: JobId,
    address: Address,
    follow: Annotated[bool, typer.Option(help="Show its output until it ends.")] = True,
) -> None:
    """Run what a job has left, as a new job with the same settings and files."""
    jobs = _jobs(address)
    raise typer.Exit(jobs.see_off(jobs.resume(job), follow=follow))


def _jobs(address: str) -> "Jobs":
    from twbr_rllib.sweep.jobs import Jobs

    return Jobs(address)
