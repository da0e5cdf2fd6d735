"""Finding a sweep file, and reading it over the files that it extends."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from twbr_rllib.errors import InputError
from twbr_rllib.settings.data import RECIPES
from twbr_rllib.settings.keys import Values, flatten, merge, nest
from twbr_rllib.settings.plugins import did_you_mean
from twbr_rllib.settings.resolve import shipped_folder
from twbr_rllib.settings.schema import validated
from twbr_rllib.settings.sweep_keys import SweepKeys, grid_axes, split
from twbr_rllib.settings.yaml_text import read_yaml

PATH_KEY = re.compile(r"data|data\.paths|code|priors\..+\.(path|obs_stats)")

Document = tuple[Values, Values]  # the sweep's own keys, and the runs' settings


def shipped_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped_folder().glob("*.yaml")) if path.stem != "presets"}


def find_sweep(file_or_name: str, folder: Path = Path()) -> Path:
    path, shipped = folder / Path(file_or_name).expanduser(), shipped_sweeps()
    if path.exists() and not path.is_dir():
        return path
    if file_or_name in shipped:
        return shipped[file_or_name]
    hint = did_you_mean(file_or_name, [*shipped, *map(str, path.parent.glob("*.y*ml"))])
    raise InputError(f"There is no sweep file {path}.{hint} The shipped sweeps are: {', '.join(shipped)}.")


def folder_of(path: Path) -> Path:
    """Where the paths in a sweep file start."""
    return Path.cwd() if path.parent == shipped_folder() else path.parent.absolute()


def read_sweep_file(path: Path, extended_by: tuple[Path, ...] = ()) -> Document:
    if path.resolve() in extended_by:
        raise InputError(f"The `extends` of {path} leads back to that file. Remove one `extends` from the circle.")
    document = read_yaml(path)
    if not isinstance(document, Mapping):
        raise InputError(f"{path} holds no settings. A sweep file has lines such as `env: Pendulum-v1`.")
    own, shared = split(document)
    base_name = validated(SweepKeys, own | {"search": None}).extends  # its space may be in the base
    if base_name is None:
        return own, shared
    base_path = find_sweep(base_name, path.parent)
    base = read_sweep_file(base_path, (*extended_by, path.resolve()))
    base_folder, folder = folder_of(base_path), folder_of(path)
    way = base_folder.relative_to(folder) if base_folder.is_relative_to(folder) else base_folder
    return _over(base if way == Path() else _moved(base, way), (own, shared))


def with_paths_from(folder: Path, values: Values) -> Values:
    """For settings that were written elsewhere than in the sweep file, such as on the command line."""

    def moved(key: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: moved(f"{key}.{name}".lstrip("."), one) for name, one in value.items()}
        if isinstance(value, list):
            return [moved(key, item) for item in value]
        is_path = isinstance(value, str) and value not in RECIPES and PATH_KEY.fullmatch(key)
        return str(folder / Path(value).expanduser()) if is_path else value

    return moved("", nest(values))


def _moved(document: Document, folder: Path) -> Document:
    own, shared = document
    keys = validated(SweepKeys, own | {"search": None})
    return own | {
        "grid": with_paths_from(folder, keys.grid),
        "cases": [with_paths_from(folder, case) for case in keys.cases],
        "exclude": [with_paths_from(folder, entry) for entry in keys.exclude],
        "methods": {name: with_paths_from(folder, method) for name, method in keys.methods.items()},
    }, with_paths_from(folder, shared)


def _over(base: Document, top: Document) -> Document:
    """An axis of the base goes when the top gives that setting, as an axis or as one value. A name is not inherited."""
    (base_own, base_shared), (own, shared) = base, top
    axes = grid_axes(own.get("grid") or {})
    given = [*axes, *flatten(shared), *([("seed",)] if "seeds" in own else [])]
    dropped = {"name", "grid"} | ({"seeds", "seed"} if ("seed",) in given else set())
    kept_axes = {
        axis: values
        for axis, values in grid_axes(base_own.get("grid") or {}).items()
        if not any(axis[: len(key)] == key for key in given)
    }
    grid = {".".join(key): values for key, values in (kept_axes | axes).items()}
    kept_own, kept_shared = ({key: one[key] for key in one if key not in dropped} for one in (base_own, base_shared))
    if "space" in (own.get("search") or {}) and kept_own.get("search"):
        kept_own["search"] = kept_own["search"] | {"space": {}}
    return merge(kept_own, own, hint=SweepKeys) | {"grid": grid}, merge(kept_shared, shared)
