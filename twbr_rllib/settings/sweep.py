"""A sweep file, and the `KEY=VALUE` arguments that change it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from twbr_rllib.errors import InputError
from twbr_rllib.settings.keys import Values, flatten, merge, nest
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.schema import Key, hint_at, holds_list, validated
from twbr_rllib.settings.sweep_file import find_sweep, folder_of, read_sweep_file
from twbr_rllib.settings.sweep_keys import Axes, EveryKey, SweepKeys, grid_axes, split
from twbr_rllib.settings.yaml_text import parse_yaml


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
    path = find_sweep(file_or_name)
    own_keys, shared = read_sweep_file(path)
    typed_keys, overrides = split(merge(*map(_parse_argument, arguments), hint=EveryKey))
    if "extends" in typed_keys:
        raise InputError("`extends` belongs in a sweep file. On the command line, name that sweep itself.")
    keys = validated(SweepKeys, merge(own_keys, {**typed_keys, "grid": own_keys.get("grid")}, hint=SweepKeys))
    file_axes = _file_axes(keys, shared, seeds_typed="seeds" in typed_keys)
    typed_axes = grid_axes(validated(SweepKeys, {"grid": typed_keys.get("grid")}).grid) | _override_axes(
        overrides, file_axes
    )
    axes = {key: values for key, values in file_axes.items() if not any(key[: len(one)] == one for one in typed_axes)}
    return Sweep(keys.name or path.stem, keys, folder_of(path), shared, axes, overrides, typed_axes)


def _parse_argument(argument: str) -> Values:
    key, equals, text = argument.partition("=")
    if not (key and equals and text.strip()):
        raise InputError(f"`{argument}` is not of the form KEY=VALUE, such as budget=10000 or 'shift.level=[0, 1]'.")
    return nest({key.strip(): parse_yaml(text, source=f"`{argument}`")}, EveryKey)


def _file_axes(keys: SweepKeys, shared: Values, *, seeds_typed: bool) -> Axes:
    axes = grid_axes(keys.grid)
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
