"""`twbr certify`: the episodes that a policy which is better so far still needs."""

import sys
from contextlib import redirect_stdout, suppress
from typing import Annotated

import typer

from twbr_rllib.cli.console import JsonFlag, print_result, progress_bars, telling_once
from twbr_rllib.cli.sweep_options import Selectors
from twbr_rllib.errors import InputError


def command(
    results: Annotated[str, typer.Argument(metavar="DIR", help="A results folder, or its S3 URI.")],
    selectors: Selectors = None,
    as_json: JsonFlag = False,
) -> None:
    """Finish the test of a policy that is better so far.

    It plays at most the episodes that the run's answer stated, on the same system, and learns nothing. It imports the
    code that the run named. Run again after a stop, it goes on with the same test.
    """
    from twbr_rllib.records.folder import ResultsFolder
    from twbr_rllib.sweep.summary import batch_certify_command, choose_run, is_batch_folder

    if is_batch_folder(folder := ResultsFolder(results)):
        raise InputError(
            f"{folder.path} is a batch folder, whose episodes you play yourself. To get the round that certifies its "
            f"policy: {batch_certify_command(folder)}"
        )
    run = choose_run(folder, selectors or [])

    from twbr_rllib.sweep.certifying import certify_run
    from twbr_rllib.sweep.signals import StopRequest
    from twbr_rllib.sweep.summary import describe_run

    stop, has_ended = StopRequest(), False
    with redirect_stdout(sys.stderr), progress_bars() as show, suppress(KeyboardInterrupt), stop.at_once():
        has_ended = certify_run(folder, run, show, telling_once(), stop)
    if not has_ended:
        print("Stopped. The same command goes on from here.", file=sys.stderr)
        raise typer.Exit(stop.exit_status)
    print_result(*describe_run(folder, run["run_id"]), as_json=as_json)
