"""`twbr report`"""

from typing import Annotated

import typer

from twbr_rllib.cli.console import JsonFlag, print_result


def command(
    folders: Annotated[
        list[str], typer.Argument(metavar="DIR...", help="Results folders, folders of them, or s3:// URIs.")
    ],
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="The local folder for the report. By default, the first DIR.")
    ] = None,
    metric: Annotated[str, typer.Option(metavar="M", help="The column of the runs table to compare.")] = "final_return",
    baseline: Annotated[
        str | None, typer.Option(metavar="NAME", help="The method that all are compared with. By default online_only.")
    ] = None,
    method: Annotated[str | None, typer.Option(metavar="NAME", help="The method on trial. By default twbr.")] = None,
    rivals: Annotated[
        list[str] | None,
        typer.Option(
            "--rival", metavar="NAME", help="A method that it should match. By default online_only and naive."
        ),
    ] = None,
    by: Annotated[str, typer.Option(metavar="KEY", help="The dotted settings key to plot against.")] = "shift.level",
    all_figures: Annotated[
        bool, typer.Option("--all-figures", help="Draw every figure of a large study, however long that takes.")
    ] = False,
    reference: Annotated[
        str | None, typer.Option(metavar="FILE", help="A CSV of the returns that score 0 and 100: task, low, high.")
    ] = None,
    published: Annotated[
        str | None, typer.Option(metavar="FILE", help="A CSV of other papers' figures: task, method, score or return.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write report.html, with a conclusion, figures and tables."""
    from twbr_analysis.conclusion import conclude
    from twbr_analysis.report import check_out, write_study
    from twbr_analysis.study import build_study

    folder = check_out(out or folders[0])
    study = build_study(
        folders,
        metric=metric,
        baseline=baseline,
        method=method,
        rivals=rivals or (),
        by=by,
        reference=reference,
        published=published,
    )
    page = write_study(study, folder, all_figures=all_figures)
    sentences = [sentence for section in conclude(study).values() for sentence in section]
    result = {"report": page, "metric": metric, "baseline": next(iter(study.baselines), None), "conclusion": sentences}
    print_result(result, "\n".join([*sentences, "", f"Wrote {page}"]), as_json=as_json)
