"""`twbr demo`: the shipped sweep `demo`, then its report."""

from pathlib import Path

import typer

from twbr_rllib.cli.console import JsonFlag, print_result
from twbr_rllib.cli.sweep import check, execute
from twbr_rllib.cli.sweep_options import OutFolder, Overrides


def command(overrides: Overrides = None, out: OutFolder = None, as_json: JsonFlag = False) -> None:
    """Run a small sweep, and write its report."""
    from twbr_rllib.settings.sweep_file import shipped_sweeps
    from twbr_rllib.sweep.summary import folder_status

    checked = check(str(shipped_sweeps()["demo"]), overrides or [], out)
    status = execute(checked)
    result, text = folder_status(checked.folder)
    if status == 0:
        from twbr_analysis.report import write_report

        report = write_report([checked.folder.path], checked.folder.path.local or Path("results", checked.sweep.name))
        result, text = result | {"report": str(report)}, f"{text}\nOpen the report: {report}"
    print_result(result, text, as_json=as_json)
    raise typer.Exit(status)
