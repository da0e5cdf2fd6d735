"""The options that name data and say how to read it, for every command that reads some."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from twbr_rllib.errors import InputError

if TYPE_CHECKING:
    from twbr_rllib.data.reading import Reading
    from twbr_rllib.records.messages import ShowProgress
    from twbr_rllib.settings.data import DataSettings
    from twbr_rllib.settings.task import TaskSettings

ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="A sweep file, for its `env` and `data` keys.")
]
EnvOption = Annotated[
    str | None, typer.Option("--env", metavar="ID", help="The data's system: a Gymnasium id, or module:factory.")
]
ObservationsOption = Annotated[
    str | None, typer.Option("--observations", metavar="NAMES", help="The observation's columns, as q1,q2 or 'q*'.")
]
ActionsOption = Annotated[str | None, typer.Option("--actions", metavar="NAMES", help="The action's columns.")]
AllowPickleFlag = Annotated[
    bool, typer.Option("--allow-pickle", help="Read pickles. That runs code from the file, so trust it first.")
]

_READING_KEYS = ("env_config", "data")
_SETTING = re.compile(r"\s*[\w.]+\s*=")


@dataclass(frozen=True)
class DataOptions:
    """What was typed. It goes over the sweep file's values, and its paths start at the current folder."""

    config: Path | None = None
    env: str | None = None
    env_config: str = "{}"
    code: list[Path] | None = None
    observations: str | None = None
    actions: str | None = None
    allow_pickle: bool = False
    settings: Sequence[str] = ()  # each is KEY=VALUE

    def source(self, files: Sequence[str]) -> "DataSource":
        """`files`, or else the sweep file's, with how to read them and the environment, if one is named."""
        from twbr_rllib.settings.schema import validated
        from twbr_rllib.settings.task import TaskSettings

        task = validated(TaskSettings, {"env": "", **self.values(files)}).with_paths_under(Path.cwd())
        if task.data.recipe:
            raise InputError(f"`{task.data.recipe}` is a recipe, not a file. Record its data with `twbr collect`.")
        return DataSource(task.data, task.code, task if task.env else None)

    def values(self, files: Sequence[str], other_keys: Sequence[str] = ()) -> dict[str, Any]:
        """Nested settings of the environment, the data and `other_keys`."""
        from twbr_rllib.settings.keys import merge

        keys = (*_READING_KEYS, *other_keys)
        stored = _stored(self.config, ("env", "code", *keys)) if self.config else {}
        if files:
            stored["data"] = _with_files(stored.get("data", {}), files)
        if "data" not in stored:
            raise InputError("No data is named. Give a file, or --config with a sweep file that has a `data` key.")
        values = merge(stored, self._flags(), *(_setting(argument, keys) for argument in self.settings))
        typed_code = [str(path.expanduser().absolute()) for path in self.code or []]
        return values | {"code": list(dict.fromkeys([*stored.get("code", []), *typed_code]))}

    def _flags(self) -> dict[str, Any]:
        from twbr_rllib.settings.yaml_text import parse_yaml

        columns = _given({"observations": _names(self.observations), "actions": _names(self.actions)})
        data = _given({"columns": columns, "allow_pickle": self.allow_pickle})
        env_config = parse_yaml(self.env_config, source="--env-config")
        return _given({"env": self.env and self.env.strip(), "env_config": env_config, "data": data})


@dataclass(frozen=True)
class DataSource:
    data: "DataSettings"
    code: tuple[str, ...]
    task: "TaskSettings | None"  # None where no environment is named

    def read(self, show: "ShowProgress", *, needs_rewards: bool = True) -> "Reading":
        """The files as one repaired dataset. With an environment, they are also checked against it."""
        from twbr_rllib.data.reading import read_files, target_of
        from twbr_rllib.settings.plugins import load_code

        load_code(self.code)
        return read_files(self.data, target_of(self.task) if self.task else None, show, needs_rewards=needs_rewards)


def files_and_settings(arguments: Sequence[str] | None) -> tuple[list[str], list[str]]:
    # `Path.exists` raises for a text that is too long to be a name.
    settings = [one for one in arguments or [] if _SETTING.match(one) and not os.path.exists(one)]  # noqa: PTH110
    return [argument for argument in arguments or [] if argument not in settings], settings


def _stored(config: Path, keys: Sequence[str]) -> dict[str, Any]:
    from twbr_rllib.settings.keys import merge
    from twbr_rllib.settings.paths import matches_under, under
    from twbr_rllib.settings.sweep import load_sweep

    sweep = load_sweep(str(config))
    values = _given({key: sweep.shared.get(key) for key in keys})
    if "data" in values:
        data = values["data"] = merge({"data": values["data"]}, {"data": {}})["data"]  # spells out `data: logs.csv`
        if data.get("paths"):
            data["paths"] = [path for one in _texts(data["paths"]) for path in matches_under(sweep.folder, one)]
        _name_the_source(data.get("shift") or {}, sweep.shared.get("shift") or {})
    return values | {"code": [under(sweep.folder, path) for path in _texts(values.get("code", []))]}


def _name_the_source(source: dict[str, Any], target: Mapping[str, Any]) -> None:
    """These commands do not read the target's shift, from which a recipe's takes its kind."""
    if source and "kind" not in source:
        source |= {key: target[key] for key in ("kind", "range") if key in target}


def _texts(value: Any) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list | tuple) else [value])]


def _with_files(stored: Mapping[str, Any], files: Sequence[str]) -> dict[str, Any]:
    """The sweep file's way of reading its data, applied to other data."""
    from twbr_rllib.settings.data import RECIPES

    if len(files) == 1 and files[0] in RECIPES:
        return {key: stored[key] for key in ("rows", "seed", "shift") if key in stored} | {"recipe": files[0]}
    return {key: stored[key] for key in stored.keys() - {"recipe", "rows", "seed", "shift"}} | {"paths": list(files)}


def _setting(argument: str, used_keys: Sequence[str]) -> dict[str, Any]:
    from twbr_rllib.settings.keys import nest
    from twbr_rllib.settings.sweep_keys import check_keys
    from twbr_rllib.settings.yaml_text import parse_yaml

    key, _, text = argument.partition("=")
    values = nest({key.strip(): parse_yaml(text, source=f"`{argument}`")})
    check_keys(values)
    if not values.keys() <= set(used_keys):
        raise InputError(f"`{key}` has no effect on this command, which takes the keys under {', '.join(used_keys)}.")
    return values


def _names(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}
