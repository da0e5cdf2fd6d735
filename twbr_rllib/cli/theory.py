"""`twbr theory`."""

from pathlib import Path
from typing import Annotated

import typer

from twbr_rllib.cli.console import JsonFlag, print_result, progress_bars


def command(
    out: Annotated[Path, typer.Option(help="The folder for the five figures.")] = Path("results/theory"),
    as_json: JsonFlag = False,
) -> None:
    """Check the paper's theorems on linear MDPs, against exact values. It takes about a minute."""
    from twbr_rllib.theory.suite import run_all

    with progress_bars() as show:
        findings = run_all(out, show)
    sections = ["\n  ".join([name, *finding.sentences]) for name, finding in findings.items()]
    numbers = {name: finding.numbers for name, finding in findings.items()}
    print_result(numbers | {"out": out}, "\n".join([*sections, f"The figures are in {out}."]), as_json=as_json)
