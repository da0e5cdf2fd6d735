"""`twbr bench`."""

import sys
from contextlib import redirect_stdout
from enum import StrEnum
from typing import Annotated

import typer

from twbr_rllib.cli.console import JsonFlag, print_result, progress_bars
from twbr_rllib.errors import InputError


class Part(StrEnum):
    LEARNER = "learner"
    RUN = "run"
    OVERHEAD = "overhead"
    CORES = "cores"
    DATA = "data"
    BUDGET = "budget"
    TO_RETURN = "to-return"


def command(
    quick: Annotated[bool, typer.Option("--quick", help="Only the learners, in under a minute.")] = False,
    only: Annotated[list[Part] | None, typer.Option(help="Only this part. May be repeated.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure our speed beside the peers'.

    All parts take about an hour, most of it the peers' in `to-return`, and need the machine to themselves.
    A figure that was not measured is null.
    """
    if quick and only:
        raise InputError("--quick chooses its own parts. Give either it or --only.")

    from twbr_rllib.bench.parts import PARTS, learner
    from twbr_rllib.bench.summary import HEADLINES, as_text, describe_machine

    figures = dict.fromkeys(HEADLINES)
    with redirect_stdout(sys.stderr), progress_bars() as show:
        if quick:
            figures |= learner(show, quick=True)
        else:
            for part in dict.fromkeys(only or Part):
                figures |= PARTS[part](show)
    figures |= describe_machine()
    print_result(figures, as_text(figures), as_json=as_json)
