"""A Minari dataset: its folder, or its `main_data.hdf5`. Each episode has one more observation than it has steps."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py

from twbr_rllib.data.limits import require_size
from twbr_rllib.data.recording import Recording
from twbr_rllib.data.steps import Steps, as_vectors, assemble, join_episodes
from twbr_rllib.data.tables.arrays import hdf5_has
from twbr_rllib.errors import InputError
from twbr_rllib.settings.data import DataSettings, minari_folder

NAME = "Minari"


def recognises(path: Path, start: bytes) -> bool:
    return minari_folder(path) is not None or hdf5_has(path, start, "episode_0/observations")


def read(path: Path, settings: DataSettings) -> Recording:
    folder = minari_folder(path)
    if folder is None:
        return _recording(_hdf5_episodes(path), settings)
    metadata = json.loads((folder / "metadata.json").read_bytes())
    require_size("It", (metadata.get("total_steps", 0),))
    is_hdf5 = metadata.get("data_format", "hdf5") == "hdf5"
    episodes = _hdf5_episodes(folder / "main_data.hdf5") if is_hdf5 else _arrow_episodes(folder, metadata)
    recorded_with = {"environment": json.loads(metadata["env_spec"])["id"]} if metadata.get("env_spec") else {}
    return replace(_recording(episodes, settings), recorded_with=recorded_with)


def _hdf5_episodes(path: Path) -> Iterator[Mapping[str, Any]]:
    """Directly, so that a file needs no folder around it, and its `infos` are not read."""
    with h5py.File(path, "r") as file:
        episodes = [file[f"episode_{number}"] for number in range(len(file))]
        require_size("It", (sum(len(episode["rewards"]) for episode in episodes),))
        yield from episodes


def _arrow_episodes(folder: Path, metadata: Mapping[str, Any]) -> Iterable[Mapping[str, Any]]:
    from minari.dataset.minari_storage import MinariStorage

    if not {"observation_space", "action_space"} <= metadata.keys():  # Minari would run the code that `env_spec` names
        raise InputError("Its metadata.json describes no observation and action space. Save it with a newer Minari.")
    return MinariStorage.read(folder.absolute()).get_episodes(range(metadata["total_episodes"]))


def _recording(episodes: Iterable[Mapping[str, Any]], settings: DataSettings) -> Recording:
    def steps(episode: Mapping[str, Any]) -> Steps:
        rewards, terminations, truncations = (
            as_vectors(episode[name], name).ravel() for name in ("rewards", "terminations", "truncations")
        )
        observations = as_vectors(episode["observations"], "observations", settings.columns.observations)
        actions = as_vectors(episode["actions"], "actions")
        return Steps(observations, actions, rewards, terminations=terminations != 0, truncations=truncations != 0)

    return assemble(join_episodes(map(steps, episodes)), trusts_terminations=True)
