"""`twbr data check` and `twbr data convert`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from twbr_rllib.cli import data_options as options
from twbr_rllib.cli.console import JsonFlag, print_result, progress_bars
from twbr_rllib.cli.task_options import CodeOption, EnvConfigOption
from twbr_rllib.errors import InputError

if TYPE_CHECKING:
    from twbr_rllib.data.reading import Reading

command = typer.Typer(help="Check datasets, and convert them to parquet.", no_args_is_help=True, rich_markup_mode=None)

_FILES_HELP = "Files, patterns or dataset folders, which form one dataset. KEY=VALUE sets a key under `data`."


@command.command()
def check(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="FILE... [KEY=VALUE]...", help=_FILES_HELP)] = None,
    env: options.EnvOption = None,
    config: options.ConfigOption = None,
    env_config: EnvConfigOption = "{}",
    code: CodeOption = None,
    observations: options.ObservationsOption = None,
    actions: options.ActionsOption = None,
    allow_pickle: options.AllowPickleFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Say what was read, what is wrong with it, and what a sweep would repair."""
    from twbr_rllib.data.summary import summarise, summary_text

    files, settings = options.files_and_settings(arguments)
    typed = options.DataOptions(config, env, env_config, code, observations, actions, allow_pickle, settings)
    source = typed.source(files)
    summary = summarise(_read(source), source.task.env_name if source.task else None)
    print_result(summary, summary_text(summary), as_json=as_json)


@command.command()
def convert(
    arguments: Annotated[list[str], typer.Argument(metavar="FILE... OUT [KEY=VALUE]...", help=_FILES_HELP)],
    env: options.EnvOption = None,
    config: options.ConfigOption = None,
    env_config: EnvConfigOption = "{}",
    code: CodeOption = None,
    observations: options.ObservationsOption = None,
    actions: options.ActionsOption = None,
    allow_pickle: options.AllowPickleFlag = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace OUT, if it exists.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write the repaired data as one parquet file, OUT."""
    from twbr_rllib.data.formats import parquet
    from twbr_rllib.data.outputs import prepare_output
    from twbr_rllib.data.summary import summarise, summary_text

    files, settings = options.files_and_settings(arguments)
    if len(files) < (1 if config else 2) or not files[-1].lower().endswith(".parquet"):
        raise InputError("Name the data, and then the .parquet file to write: twbr data convert log.csv log.parquet.")
    out = Path(files.pop()).expanduser()
    typed = options.DataOptions(config, env, env_config, code, observations, actions, allow_pickle, settings)
    source = typed.source(files)
    prepare_output(out, source.data.files(), overwrite=overwrite)
    if out.exists() and not parquet.is_ours(out):  # as after a pattern with OUT forgotten
        raise InputError(f"{out} would be replaced, and twbr did not write it. Name the file to write last.")
    reading = _read(source)
    parquet.write(reading.transitions, reading.files[0].origin if len(reading.files) == 1 else None, out)
    summary = summarise(reading, source.task.env_name if source.task else None)
    print_result(summary | {"path": out}, f"{summary_text(summary)}\n\nWrote {out}.", as_json=as_json)


def _read(source: options.DataSource) -> "Reading":
    with redirect_stdout(sys.stderr), progress_bars() as show:  # the user's code may print
        return source.read(show)
