"""A sweep file, and the `KEY=VALUE` arguments that change it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, Field, NonNegativeInt, ValidationInfo, field_validator

from twbr_rllib.errors import InputError
from twbr_rllib.settings.base import Section
from twbr_rllib.settings.keys import Values, flatten, merge, nest
from twbr_rllib.settings.plugins import did_you_mean
from twbr_rllib.settings.presets import shipped_folder
from twbr_rllib.settings.resources import Resources
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.schema import Key, hint_at, holds_list, unknown_key
from twbr_rllib.settings.validation import validated
from twbr_rllib.settings.yaml_text import parse_yaml, read_yaml

MAX_RUNS = 100_000

Axes = dict[Key, list[Any]]


class SweepKeys(Section):
    """The keys that describe the sweep. Every other key is a setting of its runs."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str | None = Field(None, min_length=1, max_length=200)
    """Names the output folder and the MLflow experiment. By default, the file's name."""
    seeds: Annotated[int, Field(ge=1, le=MAX_RUNS)] | Annotated[list[NonNegativeInt], Field(min_length=1)] | None = None
    """A count (5 means 0 to 4) or a list. Every method gets the same seeds."""
    grid: dict[str, Any] = Field({})
    """Any dotted key, and its list of values. The sweep runs every combination."""
    cases: list[dict[str, Any]] = Field([])
    """Sets of settings, each of which is crossed with the grid."""
    exclude: list[dict[str, Any]] = Field([])
    """Sets of settings. A cell that has all the values of one is left out."""
    methods: dict[str, dict[str, Any]] = Field({})
    """Your own presets by name. Each holds settings, and may start from another as its `base`."""
    resources: Resources = Resources()

    @field_validator("grid", "cases", "exclude", "methods", "resources", mode="before")
    @classmethod
    def _empty_when_blank(cls, value: Any, info: ValidationInfo) -> Any:
        return cls.model_fields[str(info.field_name)].default if value is None else value

    @field_validator("name")
    @classmethod
    def _is_a_folder_name(cls, name: str | None) -> str | None:
        if name and re.search(r"[/\\\x00-\x1f]|^[. ]+$", name):
            raise InputError("it names a folder, so it takes no slashes or line breaks. Choose the place with --out")
        return name


class _EveryKey(SweepKeys, RunSettings):
    """Only its types are used, to read keys."""


@dataclass(frozen=True)
class Sweep:
    name: str
    keys: SweepKeys
    folder: Path  # paths in the file are relative to it
    shared: Values  # the settings at the top of the file
    axes: Axes  # the grid, seeds included
    overrides: Values  # from the command line, so they also go over `cases`
    override_axes: Axes


def load_sweep(file_or_name: str, arguments: Sequence[str] = ()) -> Sweep:
    path = _find(file_or_name)
    document = read_yaml(path)
    if not isinstance(document, Mapping):
        raise InputError(f"{path} holds no settings. A sweep file has lines such as `env: Pendulum-v1`.")
    own_keys, shared = _split(document)
    typed_keys, overrides = _split(merge(*map(_parse_argument, arguments), hint=_EveryKey))
    keys = validated(SweepKeys, merge(own_keys, {**typed_keys, "grid": own_keys.get("grid")}, hint=SweepKeys))
    file_axes = _file_axes(keys, shared, seeds_typed="seeds" in typed_keys)
    typed_axes = _axes(validated(SweepKeys, {"grid": typed_keys.get("grid")}).grid) | _override_axes(
        overrides, file_axes
    )
    axes = {key: values for key, values in file_axes.items() if not any(key[: len(one)] == one for one in typed_axes)}
    folder = Path.cwd() if path.parent == shipped_folder() else path.parent.absolute()
    return Sweep(keys.name or path.stem, keys, folder, shared, axes, overrides, typed_axes)


def shipped_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped_folder().glob("*.yaml")) if path.stem != "presets"}


def check_keys(values: Mapping[str, Any]) -> None:
    for key in flatten(values):
        known = max(length for length in range(len(key) + 1) if hint_at(_EveryKey, key[:length]) is not None)
        if known < len(key):
            raise InputError(unknown_key(key[: known + 1], _EveryKey))


def check_run_keys(values: Mapping[str, Any], place: str) -> None:
    for name in SweepKeys.model_fields:
        if name in values:
            hint = ", or write `seed`" if name == "seeds" else ""
            raise InputError(f"`{name}` is for the whole sweep, not {place}. Move it to the top of the file{hint}.")
    check_keys(values)


def _find(file_or_name: str) -> Path:
    path, shipped = Path(file_or_name).expanduser(), shipped_sweeps()
    if path.exists() and not path.is_dir():
        return path
    if file_or_name in shipped:
        return shipped[file_or_name]
    hint = did_you_mean(file_or_name, [*shipped, *map(str, path.parent.glob("*.y*ml"))])
    raise InputError(f"There is no sweep file {path}.{hint} The shipped sweeps are: {', '.join(shipped)}.")


def _parse_argument(argument: str) -> Values:
    key, equals, text = argument.partition("=")
    if not (key and equals and text.strip()):
        raise InputError(f"`{argument}` is not of the form KEY=VALUE, such as budget=10000 or 'shift.level=[0, 1]'.")
    return nest({key.strip(): parse_yaml(text, source=f"`{argument}`")}, _EveryKey)


def _split(values: Mapping[str, Any]) -> tuple[Values, Values]:
    """The sweep's own keys, and the runs' settings."""
    nested = nest(values, _EveryKey)
    check_keys(nested)
    own = {name: nested.pop(name) for name in SweepKeys.model_fields if name in nested}
    if isinstance(own.get("methods"), list):
        raise InputError("`methods` defines your own presets. To compare methods, write `grid: {method: [...]}`.")
    if isinstance(own.get("methods"), Mapping):
        own["methods"] = {
            str(name): nest(one) if isinstance(one, Mapping) else one for name, one in own["methods"].items()
        }
        for method in own["methods"].values():
            if isinstance(method, dict):
                check_run_keys({key: value for key, value in method.items() if key != "base"}, "a method")
    return own, nested


def _axes(grid: Mapping[str, Any]) -> Axes:
    axes: Axes = {}
    for entry in grid.items():
        nested = nest(dict([entry]))
        check_run_keys(nested, "the grid")
        for key, values in flatten(nested).items():
            if key in axes:
                raise InputError(f"The grid has `{'.'.join(key)}` twice. Keep one of the two.")
            axes[key] = values if isinstance(values, list) else [values]
    return axes


def _file_axes(keys: SweepKeys, shared: Values, *, seeds_typed: bool) -> Axes:
    axes = _axes(keys.grid)
    if keys.seeds is None:
        return axes
    if not seeds_typed and ("seed" in shared or ("seed",) in axes):
        raise InputError("Both `seeds` and `seed` are set. Keep `seeds`: a count, or a list.")
    return axes | {("seed",): list(range(keys.seeds)) if isinstance(keys.seeds, int) else keys.seeds}


def _override_axes(overrides: Values, file_axes: Axes) -> Axes:
    """A list of values makes an axis, and a single value pins an axis of the file."""
    axes: Axes = {}
    for key, value in flatten(overrides).items():
        if lists_values(key, value, on_grid=key in file_axes):
            axes[key] = value
        elif any(axis[: len(key)] == key for axis in file_axes):
            axes[key] = [value]
    return axes


def lists_values(key: Key, value: Any, *, on_grid: bool) -> bool:
    hint = hint_at(RunSettings, key)
    if not isinstance(value, list):
        return False
    if holds_list(hint):
        return bool(value) and all(isinstance(item, list) for item in value)
    return on_grid or hint is not Any
