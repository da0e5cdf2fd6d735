"""What tells runs apart. A *condition* is the problem that was posed, and an *arm* is the way it was attacked."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import pandas as pd

# Dotted keys, with their values as JSON text. None stands for a key that other runs have and this one lacks.
Settings = Mapping[str, str | None]
Item = TypeVar("Item")

_CONDITION_ROOTS = ("env", "env_config", "shift", "data", "budget")
_CONDITION_HASHES = ("data_hash", "physics_hash")
_ALWAYS_NAMED = {"env": "env", "shift.kind": "shift_kind", "shift.level": "shift_level"}  # key: its column


@dataclass(frozen=True)
class Labels:
    """A run's settings, and the few of them that name it. Runs with equal names differ in their seed alone."""

    settings: Settings
    condition: Settings
    arm: Settings


def label_runs(runs: pd.DataFrame) -> list[Labels]:
    """Each run's labels. Only settings that vary within its environment and kind of shift enter its names."""
    settings = [_settings_of(run) for run in runs.to_dict("records")]
    _separate_repeated_seeds(settings, runs)
    labels = {}
    for family in group(range(len(runs)), lambda row: family_of(settings[row])):
        condition_keys = _condition_keys([settings[row] for row in family])
        for rows in group(family, lambda row: settings[row]["method"]):
            arm_keys = ["method", *(key for key in varying(settings[row] for row in rows) if not poses_problem(key))]
            for row in rows:
                labels[row] = Labels(settings[row], pick(settings[row], condition_keys), pick(settings[row], arm_keys))
    return [labels[row] for row in range(len(runs))]


def name_of(label: Settings) -> str:
    """Such as `Hopper-v5, mass 0.5 (budget=8000)` or `twbr (replay.threshold=0.2)`."""
    plain = {key: text_of(value) for key, value in label.items() if value is not None}
    leading = [plain.pop(key) for key in ("env", "method") if key in plain]
    if "shift.kind" in plain:
        leading.append(f"{plain.pop('shift.kind')} {plain.pop('shift.level', 'shift').removesuffix('.0')}")
    elif "shift.kind" in label and plain.get("shift.level") == "0.0":
        del plain["shift.level"]  # there is no shift to speak of
    others = ", ".join(f"{key}={value}" for key, value in plain.items())
    return f"{', '.join(leading)} ({others})" if leading and others else ", ".join(leading) or others


def text_of(value: str | None) -> str:
    if value is None:
        return "unset"
    return json.loads(value) if value.startswith('"') else value


def family_of(settings: Settings) -> tuple[str | None, str | None]:
    return settings["env"], settings["shift.kind"]


def is_within(key: str, parent: str) -> bool:
    return key == parent or key.startswith(f"{parent}.")


def pick(settings: Settings, keys: Iterable[str]) -> Settings:
    return {key: settings.get(key) for key in keys}


def varying(all_settings: Iterable[Settings]) -> list[str]:
    """The keys that do not have one value throughout."""
    rows = list(all_settings)
    return sorted(key for key in set().union(*rows) if len({row.get(key) for row in rows}) > 1)


def group(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """The items that share a key, in order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _settings_of(run: Mapping[Any, Any]) -> dict[str, str | None]:
    flat = _flatten(json.loads(run["settings"])) | _file_hashes(json.loads(run["versions"]))
    flat.pop("seed", None)
    hashes = {column: column for column in run if column.endswith("_hash")}
    columns = _ALWAYS_NAMED | {"method": "method", "budget": "budget"} | hashes
    return flat | {key: None if pd.isna(run[column]) else _json(run[column]) for key, column in columns.items()}


def _file_hashes(versions: Mapping[str, Any]) -> dict[str, str | None]:
    """The user's plug-ins and priors can change under the same path. For the data, `data_hash` shows that."""
    files = _flatten({key: hashes for key, hashes in versions.get("files", {}).items() if hashes and key != "data"})
    return {f"{key}.hash": value for key, value in files.items()}


def _flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, str | None]:
    flat: dict[str, str | None] = {}
    for key, value in tree.items():
        is_branch = isinstance(value, dict) and value
        flat |= _flatten(value, f"{prefix}{key}.") if is_branch else {f"{prefix}{key}": _json(value)}
    return flat


def _json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def _separate_repeated_seeds(settings: Sequence[dict[str, str | None]], runs: pd.DataFrame) -> None:
    """Two runs with equal settings and seed differ in something that the tables do not record."""
    for rows in group(range(len(runs)), lambda row: frozenset(settings[row].items())):
        alike = runs.iloc[rows]
        if not alike["seed"].is_unique:
            column = "run_id" if alike.duplicated(["folder", "seed"]).any() else "folder"
            for row, value in zip(rows, alike[column], strict=True):
                settings[row][column] = _json(value)


def poses_problem(key: str) -> bool:
    return key in _CONDITION_HASHES or key.partition(".")[0] in _CONDITION_ROOTS


def _condition_keys(family: Sequence[Settings]) -> list[str]:
    """A hash is named only where it alone tells two conditions apart, as after an edit of the data."""
    varied = [key for key in varying(family) if poses_problem(key) and key not in _ALWAYS_NAMED]
    keys = [*_ALWAYS_NAMED, *(key for key in varied if key not in _CONDITION_HASHES)]
    alike = group(family, lambda settings: tuple(settings.get(key) for key in keys))
    return keys + [key for key in _CONDITION_HASHES if any(len({run.get(key) for run in runs}) > 1 for runs in alike)]
