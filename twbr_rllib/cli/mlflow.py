"""`twbr mlflow sync`: MLflow, rebuilt from the tables."""

import os
from typing import Annotated

import typer

from twbr_rllib.cli.console import JsonFlag, print_result, progress_bars

command = typer.Typer(help="Keep MLflow's view of the results.", no_args_is_help=True, rich_markup_mode=None)


@command.command()
def sync(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A sweep's results folder, or its S3 URI.")],
    as_json: JsonFlag = False,
) -> None:
    """Copy to MLflow whatever it lacks of a sweep's results.

    It writes to MLFLOW_TRACKING_URI or, if that is not set, to DIR/mlflow.db. Run again, it adds nothing.
    """
    from twbr_rllib.sweep.tracking import MLFLOW_VARIABLES

    os.environ.update(MLFLOW_VARIABLES | dict(os.environ))  # MLflow reads some of them when it is imported

    from twbr_rllib.records.folder import ResultsFolder
    from twbr_rllib.sweep import mlflow_writer

    with progress_bars() as show:
        runs, copied = mlflow_writer.sync(ResultsFolder(folder), show)
    text = f"MLflow has all {runs} runs, of which {copied} were missing or out of date."
    print_result({"runs": runs, "copied": copied}, text, as_json=as_json)
