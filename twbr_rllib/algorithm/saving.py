"""RLlib's checkpoint folder. The run is one file in our format, so that it is replaced at once and has no pickle."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from inspect import isclass, isfunction
from pathlib import Path
from typing import Any, TypeAlias

from pyarrow.fs import FileSystem, FileType, LocalFileSystem
from ray import cloudpickle
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.utils.checkpoints import CHECKPOINT_VERSION_LEARNER_AND_ENV_RUNNER
from ray.tune import Checkpoint

from twbr_rllib.algorithm.config_keys import OWN_KEYS
from twbr_rllib.checkpoints.file import ALGORITHM_FILE, CHECKSUM_END, decode_state, encode_state
from twbr_rllib.errors import InputError
from twbr_rllib.records.files import write_atomically
from twbr_rllib.records.storage import Location
from twbr_rllib.settings.plugins import import_object, load_code
from twbr_rllib.settings.run import RunSettings

_IN_THE_SETTINGS = {*OWN_KEYS, "env_config", "seed", "lr", "gamma", "_train_batch_size_per_learner"}
_PASS_A_CONFIG = "Give the config that wrote it: TWBR.from_checkpoint(path, config=config)."

Folder: TypeAlias = str | Path | Checkpoint


@dataclass(frozen=True)
class SavedAlgorithm:
    config: dict[str, Any]  # from `describe_config`
    run: bytes  # from `dump_checkpoint`
    episodes_evaluated: int
    training_iteration: int


def write_folder(path: str | Path, filesystem: FileSystem | None, saved: SavedAlgorithm) -> str:
    write_file(path, filesystem, ALGORITHM_FILE, encode_state(saved))
    return str(path) if "://" in str(path) else _locate(path, filesystem)[1]


def write_rllibs_files(path: str, filesystem: FileSystem | None, algorithm: type, config: dict[str, Any]) -> None:
    """`Algorithm.from_checkpoint` builds the class that these name, and has it restore itself. We never read them."""
    info = {"type": "Algorithm", "checkpoint_version": str(CHECKPOINT_VERSION_LEARNER_AND_ENV_RUNNER)}
    constructor = {"class": algorithm, "ctor_args_and_kwargs": ((), {"saved_config": config})}
    files = {
        Algorithm.CLASS_AND_CTOR_ARGS_FILE_NAME: cloudpickle.dumps(constructor),
        f"{Algorithm.STATE_FILE_NAME}.msgpack": b"\x80",  # an empty mapping: RLlib asks only that the file is there
        Algorithm.METADATA_FILE_NAME: json.dumps(info).encode(),
    }
    for name, data in files.items():
        write_file(path, filesystem, name, data)


def write_file(path: str | Path, filesystem: FileSystem | None, name: str, data: bytes) -> None:
    filesystem, folder = _locate(path, filesystem)
    if isinstance(filesystem, LocalFileSystem):  # which pyarrow would not flush to the disk
        (Location(folder) / name).write_bytes(data)
    else:
        filesystem.create_dir(folder)
        write_atomically(f"{folder}/{name}", data, filesystem)


def read_checksum(path: Folder, filesystem: FileSystem | None) -> bytes:
    filesystem, folder = _locate(path, filesystem)
    with filesystem.open_input_stream(f"{folder}/{ALGORITHM_FILE}") as file:
        return file.read(CHECKSUM_END)


def read_folder(path: Folder, filesystem: FileSystem | None) -> SavedAlgorithm:
    filesystem, folder = _locate(path, filesystem)
    if filesystem.get_file_info(f"{folder}/{ALGORITHM_FILE}").type != FileType.File:
        raise InputError(f"{folder} holds no {ALGORITHM_FILE}. Give a folder that TWBR's save_to_path() or Tune wrote.")
    with filesystem.open_input_stream(f"{folder}/{ALGORITHM_FILE}") as file:
        return decode_state(file.read())


def _locate(path: Folder, filesystem: FileSystem | None) -> tuple[FileSystem, str]:
    if isinstance(path, Checkpoint):
        return path.filesystem, path.path
    if filesystem is not None:
        return filesystem, os.fspath(path)
    return FileSystem.from_uri(path) if "://" in str(path) else (LocalFileSystem(), str(Path(path).absolute()))


def describe_config(config: AlgorithmConfig, settings: RunSettings) -> dict[str, Any]:
    """Every setting of the run, so that no later default or preset can change it, and RLlib's where they were set."""
    default = type(config)().get_state()
    keys = default.keys() - _IN_THE_SETTINGS
    given = {key: value for key, value in config.get_state().items() if key in keys and value != default[key]}
    given |= {"working_dir": config.working_dir, "cache_dir": config.cache_dir and str(config.cache_dir)}
    resolved = settings.model_dump(exclude={"env"}) | {"env_config": dict(config.env_config)}
    parts = {key: _described(value) for key, value in (given | resolved).items()}
    return {
        "values": {key: part for key, (kind, part) in parts.items() if kind == "plain"},
        "names": {key: part for key, (kind, part) in parts.items() if kind == "name"},
        "unsaved": [key for key, (kind, _) in parts.items() if kind is None],
    }


def _described(value: Any) -> tuple[str | None, Any]:
    if (isclass(value) or isfunction(value)) and "<" not in value.__qualname__:
        return "name", f"{value.__module__}:{value.__qualname__}"
    return ("plain", value) if _is_plain(value) else (None, None)


def _is_plain(value: Any) -> bool:
    if type(value) in (dict, list, tuple):
        return all(map(_is_plain, value.items() if isinstance(value, dict) else value))
    return value is None or type(value) in (bool, int, float, str)


def rebuild_config(description: Mapping[str, Any], config: AlgorithmConfig) -> AlgorithmConfig:
    """Like a sweep file, it imports the environment, the callbacks and the code files that it names."""
    if unsaved := description["unsaved"]:
        raise InputError(f"A checkpoint holds no code or objects, so it lacks `{unsaved[0]}`. {_PASS_A_CONFIG}")
    load_code(description["values"]["code"])
    try:
        named = {key: import_object(name) for key, name in description["names"].items()}
    except InputError as error:
        raise InputError(f"{error} {_PASS_A_CONFIG}") from error
    for key, value in (description["values"] | named).items():
        setattr(config, key, value)
    return config
