"""`twbr collect`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from twbr_rllib.cli import task_options as options
from twbr_rllib.cli.console import JsonFlag, print_result, progress_bars
from twbr_rllib.errors import InputError


def command(
    env: options.EnvOption,
    policy: Annotated[str, typer.Option("--policy", metavar="POLICY", help=options.POLICY_HELP)],
    steps: Annotated[int, typer.Option(min=1, help="Rows to record. The last episode is cut short to fit.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .parquet file to write.")],
    shift: options.ShiftOption = None,
    seed: options.SeedOption = 0,
    deterministic: options.DeterministicFlag = False,
    noise: options.NoiseOption = None,
    obs_stats: options.ObsStatsOption = None,
    env_config: options.EnvConfigOption = "{}",
    code: options.CodeOption = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file, if it exists.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Record a dataset."""
    from twbr_rllib.data.collection import collect, origin_of
    from twbr_rllib.data.formats import parquet
    from twbr_rllib.data.named_policies import named_policy
    from twbr_rllib.data.outputs import prepare_output
    from twbr_rllib.envs.factory import describe, make_env
    from twbr_rllib.envs.registry import is_shipped_simulator
    from twbr_rllib.settings.data import MAX_ROWS
    from twbr_rllib.settings.task import DEFAULT_NOISE

    if steps > MAX_ROWS:
        raise InputError(f"--steps is limited to {MAX_ROWS:,}. Record several files, each with its own seed.")
    if out.suffix.lower() != ".parquet":
        raise InputError(f"--out must name a .parquet file, but is {out}.")
    task = options.task_from_options(env, shift, env_config, code)
    with redirect_stdout(sys.stderr), make_env(task) as target:  # the user's code may print
        behaviour = named_policy(
            policy,
            task.env_name,
            describe(target),
            deterministic=deterministic,
            noise=noise,
            obs_stats=obs_stats,
            default_noise=DEFAULT_NOISE,
        )
        origin = origin_of(task, target, behaviour, seed)
        prepare_output(out, [Path(policy)], overwrite=overwrite)
        with progress_bars() as show:
            rows = collect(target, [behaviour], steps, seed, show, is_users_own=not is_shipped_simulator(env))
    parquet.write(rows, origin, out)
    returns = rows.episode_returns()
    mean = float(returns.mean())
    print_result(
        {"path": out, "transitions": steps, "episodes": len(returns), "mean_return": mean, "hash": rows.content_hash()},
        f"Recorded {steps:,} steps of {options.target_name(task)} in {out}.\n"
        f"Episodes: {len(returns):,}. Mean return: {mean:.6g}.",
        as_json=as_json,
    )
