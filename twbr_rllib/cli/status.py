"""`twbr status`: how far a sweep is."""

from typing import Annotated

import typer

from twbr_rllib.cli.console import JsonFlag, print_result


def command(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A sweep's results folder, or its S3 URI.")],
    as_json: JsonFlag = False,
) -> None:
    """Show how far a sweep is, also while it runs."""
    from twbr_rllib.records.folder import ResultsFolder
    from twbr_rllib.sweep.locks import remove_abandoned_drafts
    from twbr_rllib.sweep.summary import folder_status

    results = ResultsFolder(folder)
    print_result(*folder_status(results), as_json=as_json)
    remove_abandoned_drafts(results)
