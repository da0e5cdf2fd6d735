"""`twbr export`."""

import textwrap
from pathlib import Path
from typing import Annotated

import typer

from twbr_rllib.cli.console import JsonFlag, print_result
from twbr_rllib.cli.sweep_options import Selectors


def command(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A results folder, or one from `save_to_path`.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the policy and its certificate.")],
    selectors: Selectors = None,
    deterministic: Annotated[
        bool, typer.Option("--deterministic", help="Refuse a policy that was deployed with noise.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier export.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Export the deployed policy, with its certificate."""
    from twbr_rllib.export.files import CERTIFICATE, CORRECTION, EXAMPLE, HISTORY, SAFETENSORS, export_run
    from twbr_rllib.export.saved import results_in
    from twbr_rllib.records.folder import ResultsFolder
    from twbr_rllib.sweep.summary import certify_command

    with results_in(ResultsFolder(run)) as folder:
        certificate = export_run(folder, selectors or [], out, deterministic=deterministic, overwrite=overwrite)
    paragraphs = [textwrap.fill(text, 100) for text in (certificate["statement"], *certificate["notices"])]
    graph = next(iter(certificate["sha256"]))
    wrote = f"Wrote {graph} ({certificate['action_mode']}), {SAFETENSORS} and {CERTIFICATE} in {out}."
    if graph == CORRECTION:
        wrote += f" It corrects your controller's command, and {EXAMPLE} shows how to run it."
    if HISTORY in certificate["sha256"]:
        wrote += f" The policy takes a history, which {HISTORY} builds at each step."
    if certificate["answer"] == "better_so_far":
        wrote += f"\nA policy of this run is better so far. To certify it: {certify_command(folder, certificate)}"
    print_result({"folder": out, **certificate}, "\n\n".join([*paragraphs, wrote]), as_json=as_json)
