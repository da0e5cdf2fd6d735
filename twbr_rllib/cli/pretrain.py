"""`twbr pretrain`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from twbr_rllib.cli import data_options, task_options
from twbr_rllib.cli.console import JsonFlag, print_result, progress_bars
from twbr_rllib.errors import InputError

if TYPE_CHECKING:
    from twbr_rllib.settings.run import RunSettings

_TRAINING_KEYS = ("history", "networks", "pretrain", "learner")


def command(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the two policy files.")],
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="DATA... [KEY=VALUE]...", help="A recipe such as `medium`, or files; then settings, if any."
        ),
    ] = None,
    env: data_options.EnvOption = None,
    config: data_options.ConfigOption = None,
    env_config: task_options.EnvConfigOption = "{}",
    code: task_options.CodeOption = None,
    observations: data_options.ObservationsOption = None,
    actions: data_options.ActionsOption = None,
    allow_pickle: data_options.AllowPickleFlag = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace policy files that exist.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Train both priors on offline data: the cloned policy and the offline one."""
    from twbr_rllib.data.outputs import prepare_output
    from twbr_rllib.settings.paths import default_cache_dir
    from twbr_rllib.settings.task import TRAINED_PRIORS

    data, typed = data_options.files_and_settings(arguments)
    options = data_options.DataOptions(config, env, env_config, code, observations, actions, allow_pickle, typed)
    settings = _settings(options, data)
    files = {name: out / f"{name}.safetensors" for name in TRAINED_PRIORS}
    for file in files.values():
        prepare_output(file, settings.data.files(), overwrite=overwrite)

    import torch

    from twbr_rllib.data.loading import load_offline, system_of
    from twbr_rllib.data.summary import columns_note
    from twbr_rllib.learning.pretraining import PriorPlan, cached_priors
    from twbr_rllib.policies.files import save_policy
    from twbr_rllib.settings.derived import derive

    torch.set_num_threads(1)
    with redirect_stdout(sys.stderr), progress_bars() as show:  # the user's code may print
        dataset = load_offline(settings, default_cache_dir(), show)
        if dataset.columns:
            print(columns_note(dataset.columns), file=sys.stderr)
        for warning in dataset.warnings:  # before training, while it is still cheap to stop
            print(f"Warning: {warning}", file=sys.stderr)
        system = system_of(settings, default_cache_dir(), show)
        plan = PriorPlan.of(derive(settings, system, dataset.transitions), system)
        policies = cached_priors(plan, dataset, default_cache_dir(), show).policies
    for name, file in files.items():
        save_policy(policies[name], file)
    result = {
        "policies": {name: {"path": file, "hash": policies[name].hash} for name, file in files.items()},
        "transitions": len(dataset.transitions),
        "data_hash": dataset.hash,
        "warnings": dataset.warnings,
    }
    lines = [f"Trained on {len(dataset.transitions):,} transitions.", *(f"{name:<8} {files[name]}" for name in files)]
    print_result(result, "\n".join(lines), as_json=as_json)


def _settings(options: data_options.DataOptions, data: list[str]) -> "RunSettings":
    from twbr_rllib.settings.resolve import resolve_run

    values = options.values(data, _TRAINING_KEYS)
    if "env" not in values:
        raise InputError("Pretraining needs the system's action range. Give --env, or --config with an `env` key.")
    return resolve_run(values).with_paths_under(Path.cwd())
