"""Stored arrays as one vector a step. The parts of a dict are joined in the order that its system gives them."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.data.limits import require_size
from twbr_rllib.data.recording import Recording
from twbr_rllib.data.roles import OBSERVATION_WORDS, ignored_columns, plain
from twbr_rllib.errors import InputError
from twbr_rllib.settings.data import ColumnSettings


def as_vectors(values: Any, name: str, keys: Iterable[str] = ()) -> NDArray[np.float32]:
    """Shape [N, width]. The parts of a dict are joined in the order of `keys`, or else of its names."""
    if isinstance(values, Mapping):
        leaves = dict(_leaves(values))
        return side_by_side({f"{name}.{key}": as_vectors(leaves[key], f"{name}.{key}") for key in keys or leaves})
    if isinstance(values, tuple):
        return side_by_side({f"{name}[{at}]": as_vectors(part, name) for at, part in enumerate(values)})
    values = values if hasattr(values, "shape") else np.asarray(values)
    require_vectors(name, values.shape)
    return np.require(values, np.float32, ["C", "W"]).reshape(values.shape[0], -1)


def stacked(steps: Any) -> Any:
    """A list with a dict for each step becomes a dict with a list for each key."""
    if isinstance(steps, list) and steps and isinstance(steps[0], Mapping):
        return {key: stacked([step[key] for step in steps]) for key in steps[0]}
    return steps


def side_by_side(parts: Mapping[str, NDArray[np.float32]]) -> NDArray[np.float32]:
    (name, first), *others = parts.items()
    for other, part in others:
        if len(part) != len(first):
            raise InputError(f"`{name}` has {len(first):,} rows, but `{other}` has {len(part):,}. Save it again.")
    require_size(f"`{name}` and its fellows", (len(first), sum(part.shape[1] for part in parts.values())))
    return np.hstack(list(parts.values())) if others else first


def require_vectors(name: str, shape: Sequence[int]) -> None:
    require_size(f"`{name}`", shape)
    if not shape or 0 in shape:
        raise InputError(f"`{name}` has no rows. Record the data again.")
    if not is_vectors(shape):
        raise InputError(
            f"`{name}` has shape {tuple(shape)}, but must have one vector a step. Images are not supported; episodes "
            "must follow one another along the first axis."
        )


def is_vectors(shape: Sequence[int]) -> bool:
    return sum(length > 1 for length in shape[1:]) <= 1


def part_sizes(values: Any, name: str, given: ColumnSettings, order: Sequence[str] = ()) -> dict[str, int]:
    """The keys to join, with their sizes: those named, or else all, in the file's stated `order`. An array has none."""
    if not isinstance(values, Mapping):
        return {}
    leaves = dict(_leaves(values))
    keys = list(order) if set(order) == set(leaves) else list(leaves)
    chosen = [[key for key in keys if f"{key}.".startswith(f"{one}.")] for one in given.observations]
    if [] in chosen:
        unknown = given.observations[chosen.index([])]
        raise InputError(f"`{name}` has no part `{unknown}`. List them from: {', '.join(keys)}.")
    ignored = ignored_columns(keys, given)
    return {key: _width(leaves[key]) for found in chosen or [keys] for key in found if key not in ignored}


def with_parts(recording: Recording, parts: Mapping[str, int], *, is_ordered: bool, **columns: list[str]) -> Recording:
    """Notes what a library's file gave for each role. `is_ordered` says that the file or the user ordered `parts`."""
    return replace(
        recording,
        parts=parts,
        columns=columns | ({"observations": list(parts)} if parts else {}),
        guessed_orders=() if is_ordered or len(parts) < 2 else ("observations",),
    )


def space_keys(space: Mapping[str, Any] | None, field: str, prefix: str = "") -> list[str]:
    """The leaves of a serialised Dict space, whose members are under `field`."""
    members = (space or {}).get(field)
    if not isinstance(members, Mapping):
        return []
    return [
        leaf for key, one in members.items() for leaf in space_keys(one, field, f"{prefix}{key}.") or [prefix + key]
    ]


def in_system_order(recording: Recording, wanted: Sequence[tuple[str, int]]) -> Recording:
    """If the file has each key of the system's dict, they are joined as the system joins them, and nothing else is."""
    stored = recording.parts
    found = [_named_after(key, list(stored)) for key, _ in wanted]
    if not wanted or [sum(stored[name] for name in names) for names in found] != [size for _, size in wanted]:
        return recording
    names, rows = [name for names in found for name in names], recording.transitions
    recording = replace(recording, guessed_orders=tuple(set(recording.guessed_orders) - {"observations"}))
    if names == list(stored):
        return recording
    first = dict(zip(stored, np.cumsum([0, *stored.values()]), strict=False))
    order = np.concatenate([first[name] + np.arange(stored[name]) for name in names])
    before, after = (column.take(order, axis=1) for column in (rows.observations, rows.next_observations))
    unread = [*recording.columns.get("unread", []), *(name for name in stored if name not in names)]
    return replace(
        recording,
        transitions=replace(rows, observations=before, next_observations=after),
        parts={name: stored[name] for name in names},
        columns={**recording.columns, "observations": names} | ({"unread": unread} if unread else {}),
    )


def without_padding(recording: Recording, size: int) -> Recording:
    """Drops what an observation has past the system's size, if that is all zero, as are D4RL's contact forces."""
    rows = recording.transitions
    sides, extra = (rows.observations, rows.next_observations), rows.observations.shape[1] - size
    is_one_array = len(recording.columns.get("observations", [])) <= 1  # columns with names can be chosen by name
    if not (size and extra > 0 and is_one_array) or any(np.nan_to_num(side[:, size:]).any() for side in sides):
        return recording
    before, after = (np.ascontiguousarray(side[:, :size]) for side in sides)
    return replace(
        recording,
        transitions=replace(rows, observations=before, next_observations=after),
        warnings=(*recording.warnings, f"The last {extra} numbers of every observation are zero, and are left out."),
    )


def _named_after(key: str, names: Sequence[str]) -> list[str]:
    """For `speed`: that, or else `obs_speed`, or else `obs_speed_0` and `obs_speed_1`."""
    stem = f"({'|'.join(OBSERVATION_WORDS)})?"
    for pattern in (plain(key), stem + plain(key), rf"{stem}{plain(key)}\d+"):
        if found := [name for name in names if re.fullmatch(pattern, plain(name))]:
            return sorted(found, key=lambda name: (len(name), name))
    return []


def _width(values: Any) -> int:
    return sum(map(_width, values)) if isinstance(values, tuple) else math.prod(np.shape(values)[1:])


def _leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key in sorted(values):
        part = values[key]
        yield from _leaves(part, f"{prefix}{key}.") if isinstance(part, Mapping) else [(f"{prefix}{key}", part)]
