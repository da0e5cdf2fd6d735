"""A Minari dataset: its folder, or its `main_data.hdf5`. Each episode has one more observation than it has steps."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from twbr_rllib.data.limits import require_size
from twbr_rllib.data.recording import DISCRETE_ACTIONS, Recording
from twbr_rllib.data.roles import listing
from twbr_rllib.data.steps import Steps, assemble, join_episodes, without_next
from twbr_rllib.data.tables.arrays import hdf5_has, numbered_groups
from twbr_rllib.data.vectors import as_vectors, part_sizes, space_keys, with_parts
from twbr_rllib.errors import InputError
from twbr_rllib.settings.data import ColumnSettings, DataSettings, minari_folder

NAME = "Minari"
_HDF5 = "main_data.hdf5"
_SCALARS = ("rewards", "terminations", "truncations")


def recognises(path: Path, start: bytes) -> bool:
    return minari_folder(path) is not None or hdf5_has(path, start, "episode_0/observations")


def read(path: Path, settings: DataSettings) -> Recording:
    folder = minari_folder(path)
    described = (folder or path.parent) / "metadata.json"
    has_metadata = folder is not None or (path.name == _HDF5 and described.is_file())
    metadata = json.loads(described.read_bytes()) if has_metadata else {}
    require_size("It", (metadata.get("total_steps", 0),))
    if "Discrete" in _space(metadata, "action_space").get("type", ""):
        raise InputError(DISCRETE_ACTIONS)
    if folder is None or metadata.get("data_format", "hdf5") == "hdf5":
        episodes = _hdf5_episodes(path if folder is None else folder / _HDF5)
    else:
        episodes = ((f"episode {one['id']}", one) for one in _arrow_episodes(folder, metadata))
    order = space_keys(_space(metadata, "observation_space"), "subspaces")
    recorded_with = {"environment": json.loads(metadata["env_spec"])["id"]} if metadata.get("env_spec") else {}
    return replace(_recording(episodes, settings.columns, order), recorded_with=recorded_with)


def _space(metadata: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    return json.loads(metadata.get(name) or "{}")


def _hdf5_episodes(path: Path) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Directly, so that a file needs no folder around it, and its `infos` are not read."""
    with h5py.File(path, "r") as file:
        episodes = numbered_groups(file, "episode")
        require_size("It", (sum(len(episode["rewards"]) for episode in episodes.values()),))
        yield from episodes.items()


def _arrow_episodes(folder: Path, metadata: Mapping[str, Any]) -> Iterable[Mapping[str, Any]]:
    from minari.dataset.minari_storage import MinariStorage

    if not {"observation_space", "action_space"} <= metadata.keys():  # Minari would run the code that `env_spec` names
        raise InputError("Its metadata.json describes no observation and action space. Save it with a newer Minari.")
    return MinariStorage.read(folder.absolute()).get_episodes(range(metadata["total_episodes"]))


def _recording(
    episodes: Iterable[tuple[str, Mapping[str, Any]]], given: ColumnSettings, order: Sequence[str]
) -> Recording:
    parts: dict[str, int] = {}
    named, short = {}, []
    for name, episode in episodes:
        parts = parts or part_sizes(episode["observations"], "observations", given, order)
        steps = named[name] = _steps(name, episode, parts)
        if len(steps.observations) == len(steps.actions):
            short.append(name)
            named[name] = replace(steps, observations=np.vstack([steps.observations, steps.observations[-1:]]))
        elif len(steps.observations) != len(steps.actions) + 1:
            raise InputError(
                f"Its {name} has {len(steps.actions):,} actions, so it needs {len(steps.actions) + 1:,} observations, "
                f"but it has {len(steps.observations):,}. Mend or delete that episode."
            )
    recording = assemble(join_episodes(named.items()), trusts_terminations=True)
    if short:
        last_rows = np.cumsum([len(steps.actions) for steps in named.values()]) - 1
        recording = without_next(recording, np.isin(recording.places, last_rows[np.isin(list(named), short)]))
        recording = recording.warned(f"The last observation is missing from {listing(short)}.")
    columns = {role: [role] for role in ("observations", "actions", *_SCALARS)}
    return with_parts(recording, parts, is_ordered=bool(given.observations or order), **columns)


def _steps(name: str, episode: Mapping[str, Any], keys: Iterable[str]) -> Steps:
    rewards, terminations, truncations = (as_vectors(episode[role], f"{name}/{role}").ravel() for role in _SCALARS)
    observations = as_vectors(episode["observations"], f"{name}/observations", keys)
    actions = as_vectors(episode["actions"], f"{name}/actions")
    return Steps(observations, actions, rewards, terminations=terminations != 0, truncations=truncations != 0)
