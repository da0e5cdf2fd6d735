"""The options that name a system and a policy, for every command that has no sweep file to name them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from twbr_rllib.errors import InputError

if TYPE_CHECKING:
    from twbr_rllib.settings.task import TaskSettings

POLICY_HELP = "Our file, a Stable-Baselines3 zip, ONNX, `medium` or `expert` (shipped), `random`, or module:object."

EnvOption = Annotated[str, typer.Option("--env", metavar="ID", help="A Gymnasium id, or module:factory.")]
ShiftOption = Annotated[
    list[str] | None,
    typer.Option("--shift", metavar="KIND=LEVEL", help="A shift and its level from 0 to 1, such as mass=0.5."),
]
EnvConfigOption = Annotated[
    str, typer.Option("--env-config", metavar="YAML", help="Arguments of the environment, such as '{g: 9.81}'.")
]
CodeOption = Annotated[
    list[Path] | None, typer.Option("--code", metavar="FILE", help="A Python file that module:object refers to.")
]
SeedOption = Annotated[int, typer.Option("--seed", min=0, help="The same seed gives the same episodes.")]
DeterministicFlag = Annotated[bool, typer.Option("--deterministic", help="Act without exploration noise.")]
NoiseOption = Annotated[
    float | None,
    typer.Option(
        "--noise",
        help="An outside policy's noise, as a share of half the action range. [default: 0.1 in collect, else none]",
    ),
]
ObsStatsOption = Annotated[
    str | None, typer.Option("--obs-stats", metavar="FILE", help="An npz of the policy's observation statistics.")
]


def task_from_options(
    env: str, shift: list[str] | None = None, env_config: str = "{}", code: list[Path] | None = None, **others: Any
) -> "TaskSettings":
    """`others` are further keys of the task, such as `data`. Paths start at the current folder."""
    from twbr_rllib.settings.schema import validated
    from twbr_rllib.settings.task import TaskSettings
    from twbr_rllib.settings.yaml_text import parse_yaml

    config = parse_yaml(env_config, source="--env-config")
    values = {"env": env.strip(), "env_config": config, "shift": _shift(shift or []), "code": code or (), **others}
    return validated(TaskSettings, values).with_paths_under(Path.cwd())


def target_name(task: "TaskSettings") -> str:
    return task.env_name if task.shift.kind is None else f"{task.env_name} with {task.shift.kind}={task.shift.level:g}"


def _shift(given: list[str]) -> dict[str, str]:
    """The option is a list only so that a second shift is refused, and does not silently replace the first."""
    if not given:
        return {}
    if len(given) > 1:
        raise InputError("Give --shift once. To combine shifts, write your own, and name it as module:Shift=LEVEL.")
    kind, _, level = (part.strip() for part in given[0].partition("="))
    if not (kind and level):
        raise InputError(f"--shift takes KIND=LEVEL, such as mass=0.5, but got `{given[0]}`.")
    return {"kind": kind, "level": level}
