"""`twbr report`"""

from pathlib import Path
from typing import Annotated

import typer

from twbr_rllib.cli.console import JsonFlag, print_result


def command(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="The folders that sweeps wrote.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the report goes. By default, the first folder.")
    ] = None,
    metric: Annotated[str, typer.Option(metavar="M", help="The column of the runs table to compare.")] = "final_return",
    baseline: Annotated[
        str | None,
        typer.Option(metavar="METHOD", help="The method to compare with. By default online_only, where it was run."),
    ] = None,
    by: Annotated[str, typer.Option(metavar="KEY", help="The dotted settings key to plot against.")] = "shift.level",
    as_json: JsonFlag = False,
) -> None:
    """Write report.html, with a conclusion, figures and tables."""
    from twbr_analysis.conclusion import conclude
    from twbr_analysis.report import write_study
    from twbr_analysis.study import build_study

    study = build_study(folders, metric=metric, baseline=baseline, by=by)
    page = write_study(study, (out or folders[0]).expanduser())
    sentences = [sentence for section in conclude(study).values() for sentence in section]
    result = {"report": page, "metric": metric, "baseline": study.baseline, "conclusion": sentences}
    print_result(result, "\n".join([*sentences, "", f"Wrote {page}"]), as_json=as_json)
