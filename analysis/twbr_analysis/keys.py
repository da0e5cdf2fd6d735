"""A run's settings as dotted keys, and what can be asked of several runs' keys."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeVar

import pandas as pd

# Dotted keys, with their values as JSON text. None stands for a key that other runs have and this one lacks.
Settings = Mapping[str, str | None]
Item = TypeVar("Item")

HASHES = ("data_hash", "physics_hash")
_OF_A_RETURN = ("gate.discount", "audit.deterministic")  # these define it
_PROBLEM = ("env", "env_config", "shift", "data", "budget", *_OF_A_RETURN, *HASHES)
_BEFORE_THEY_EXISTED = {"audit.deterministic": "false", "shift.value": "null", "data.shift.value": "null"}
_COLUMNS = {"shift.kind": "shift_kind", "shift.level": "shift_level"} | {
    column: column for column in ("env", "method", *HASHES)
}

as_json = json.JSONEncoder(sort_keys=True, ensure_ascii=False).encode


def settings_of(run: Mapping[Any, Any]) -> dict[str, str | None]:
    """Everything that a row of the runs table says of how the run was set up, but for its seed."""
    flat = _BEFORE_THEY_EXISTED | _flatten(json.loads(run["settings"])) | _file_hashes(json.loads(run["versions"]))
    flat.pop("seed", None)
    flat.setdefault("budget", as_json(run["budget"]))  # certifying can raise the column, and the problem stays the same
    return flat | {key: None if pd.isna(run[column]) else as_json(run[column]) for key, column in _COLUMNS.items()}


def poses_problem(key: str) -> bool:
    """Whether the key is part of what was asked, and not of how it was attacked."""
    return any(is_within(key, parent) for parent in _PROBLEM)


def is_within(key: str, parent: str) -> bool:
    return key == parent or key.startswith(f"{parent}.")


def text_of(value: str | None) -> str:
    if value is None:
        return "unset"
    return json.loads(value) if value.startswith('"') else value


def number_of(value: str | None) -> float | None:
    parsed = json.loads(value or "null")
    return parsed if type(parsed) in (int, float) else None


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


def _file_hashes(versions: Mapping[str, Any]) -> dict[str, str | None]:
    """The user's plug-ins and priors can change under the same path. For the data, `data_hash` shows that."""
    files = _flatten({key: hashes for key, hashes in versions.get("files", {}).items() if hashes and key != "data"})
    return {f"{key}.hash": value for key, value in files.items()}


def _flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, str | None]:
    flat: dict[str, str | None] = {}
    for key, value in tree.items():
        is_branch = isinstance(value, dict) and value
        flat |= _flatten(value, f"{prefix}{key}.") if is_branch else {f"{prefix}{key}": as_json(value)}
    return flat
