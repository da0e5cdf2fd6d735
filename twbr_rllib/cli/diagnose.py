"""`twbr diagnose`."""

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
    from twbr_rllib.settings.run import RunSettings

_KEYS = ("history", "mismatch", "replay")


def command(
    offline: Annotated[str, typer.Argument(metavar="OFFLINE", help="The old data: a file, a folder or a 'pattern'.")],
    online: Annotated[str, typer.Argument(metavar="ONLINE", help="Data from the target, likewise.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help=f"Settings under data, {', '.join(_KEYS)}.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the page and the weights.")] = Path(
        "diagnosis"
    ),
    config: options.ConfigOption = None,
    env: options.EnvOption = None,
    env_config: EnvConfigOption = "{}",
    code: CodeOption = None,
    observations: options.ObservationsOption = None,
    actions: options.ActionsOption = None,
    allow_pickle: options.AllowPickleFlag = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files that no diagnosis wrote.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Say whether old data is still valid on the target, and weigh its rows."""
    others, typed = options.files_and_settings(arguments)
    if others:
        raise InputError(f"{others[0]} follows OFFLINE and ONLINE. For several files, quote a pattern: 'old/*.csv'.")
    given = options.DataOptions(config, env, env_config, code, observations, actions, allow_pickle, typed)
    settings, online_settings = (_settings(given, files) for files in (offline, online))
    _run(settings, online_settings, out.expanduser(), overwrite=overwrite, as_json=as_json)


def _settings(given: options.DataOptions, files: str) -> "RunSettings":
    from twbr_rllib.settings.resolve import resolve_run

    settings = resolve_run({"env": "", **given.values([files], _KEYS)}).with_paths_under(Path.cwd())
    if settings.data.recipe:
        raise InputError(f"`{files}` is a recipe, not a file. Record its data with `twbr collect`.")
    return settings


def _run(settings: "RunSettings", online_settings: "RunSettings", out: Path, *, overwrite: bool, as_json: bool) -> None:
    import torch

    from twbr_rllib.data.summary import columns_note
    from twbr_rllib.diagnose.diagnosis import diagnose
    from twbr_rllib.diagnose.folder import FILES, prepare_folder

    torch.set_num_threads(1)
    task = settings.model_copy(update={"history": 1}) if settings.env else None  # files hold plain observations
    sources = [options.DataSource(one.data, one.code, task) for one in (settings, online_settings)]
    with redirect_stdout(sys.stderr), progress_bars() as show:  # the user's code may print
        old, new = (source.read(show, needs_rewards=False) for source in sources)
        for reading, name in ((old, "the old data"), (new, "the new data")):
            if note := columns_note(reading.files[0].columns, name):
                print(note)
        prepare_folder(out, (old, new), overwrite=overwrite)  # so that a refusal comes before the work
        found = diagnose(old, new, settings, show=show)
    files = found.save(out, overwrite=overwrite)
    text = f"{found}\n\nWrote {', '.join(FILES.values())} in {out}."
    print_result(found.summary() | {"files": files}, text, as_json=as_json)
