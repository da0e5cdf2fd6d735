"""A run's offline data: read or recorded once, and then shared through the cache."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from twbr_rllib import __version__
from twbr_rllib.data.collection import collect
from twbr_rllib.data.reading import read_files, target_of
from twbr_rllib.data.recipes import recipe_policies, recipe_rows
from twbr_rllib.envs.factory import describe, make_env, make_source, physics_hash
from twbr_rllib.envs.registry import spelt_out
from twbr_rllib.envs.simulators import versions
from twbr_rllib.errors import InputError
from twbr_rllib.records.files import build_once
from twbr_rllib.records.history import HistorySystem, with_histories
from twbr_rllib.records.messages import ShowProgress, System, silent
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.data import parts_of
from twbr_rllib.settings.paths import content_key, file_hash, file_stamp
from twbr_rllib.settings.plugins import source_hash
from twbr_rllib.settings.task import SystemSettings, TaskSettings

# Raise it when a reader, a repair or an entry's layout changes, so that older entries are not reused.
CACHE_VERSION = 5

Produced = tuple[Transitions, list[str], Mapping[str, list[str]]]  # the rows, the warnings and the columns' names


@dataclass(frozen=True, eq=False)
class Dataset:
    transitions: Transitions  # read-only and memory-mapped, so that processes share its pages
    hash: str
    warnings: tuple[str, ...]
    columns: Mapping[str, list[str]] = field(default_factory=dict)  # the names that were read, by role


def load_offline(task: TaskSettings, cache_dir: Path, show: ShowProgress = silent) -> Dataset:
    """The task's data, checked against its environment. Once it is cached, a load reads none of its rows."""
    if task.history > 1:
        return _load_histories(task, cache_dir, show)
    if task.data.recipe is not None:
        return _load_recipe(task, cache_dir, show)
    target = target_of(task)

    def read() -> Produced:
        reading = read_files(task.data, target, show)
        return reading.transitions, reading.warnings, reading.files[0].columns

    return _cached(cache_dir, (target, _files_key(task, cache_dir)), read)


def system_of(task: TaskSettings, cache_dir: Path, show: ShowProgress = silent) -> System:
    """From the task's environment or, where `env` is a description, from that and the data."""
    if not isinstance(task.env, SystemSettings):
        with make_env(task) as env:
            return describe(env)
    rows = load_offline(task.model_copy(update={"history": 1}), cache_dir, show).transitions
    system = replace(target_of(task).system, observation_size=rows.observations.shape[1])
    return system if task.history == 1 else HistorySystem.of(system, task.history)


def _load_histories(task: TaskSettings, cache_dir: Path, show: ShowProgress) -> Dataset:
    plain = load_offline(task.model_copy(update={"history": 1}), cache_dir, show)
    key = (plain.hash, plain.warnings, list(plain.transitions.columns()), task.history)
    rows = partial(with_histories, plain.transitions, task.history)
    return replace(_cached(cache_dir, key, lambda: (rows(), list(plain.warnings), {})), columns=plain.columns)


def _files_key(task: TaskSettings, cache_dir: Path) -> tuple:
    """The files' names are part of it because warnings give them."""
    data = task.data
    files = [(path.name, [_remembered_hash(part, cache_dir) for part in parts_of(path)]) for path in data.files()]
    reward_code = data.reward and [source_hash(data.reward), *(file_hash(Path(path)) for path in task.code)]
    return files, data.model_dump(exclude={"paths"}), reward_code


def _load_recipe(task: TaskSettings, cache_dir: Path, show: ShowProgress) -> Dataset:
    if isinstance(task.env, SystemSettings):
        raise InputError(
            f"The `{task.data.recipe}` recipe needs a simulator, and `env` describes a system with none. Name your "
            "logs, as in `data: old/*.csv`."
        )
    task = spelt_out(task)
    with make_source(task) as env:
        system, rows, seed = describe(env), recipe_rows(task), task.data.seed
        if task.shift.is_users_own or task.data.shift.kind:
            _require_same_spaces(task, system)
        policies = recipe_policies(task, system)
        key = (physics_hash(env), [policy.hash for policy in policies], rows, seed)
        return _cached(cache_dir, key, lambda: (collect(env, policies, rows, seed, show), [], {}))


def _require_same_spaces(task: TaskSettings, nominal: System) -> None:
    with make_env(task) as env:
        target = describe(env)
    if replace(target, max_episode_steps=nominal.max_episode_steps) != nominal:
        raise InputError(
            "The shift changes the observations or the action range, so a recipe's data does not fit. Record data "
            "with `twbr collect`, with the shift at level 0."
        )


def _remembered_hash(path: Path, cache_dir: Path) -> str:
    """The file's hash, which only the first process to see this state of the file computes."""

    def remember(folder: Path) -> None:
        (folder / "hash").write_text(file_hash(path))

    entry = cache_dir / "file-hashes" / content_key(path, file_stamp(path))
    return (build_once(entry, remember) / "hash").read_text()


def _cached(cache_dir: Path, key: tuple, produce: Callable[[], Produced]) -> Dataset:
    def store(folder: Path) -> None:
        rows, warnings, names = produce()
        for name, column in rows.columns().items():
            np.save(folder / f"{name}.npy", np.ascontiguousarray(column))
        summary = {"columns": list(rows.columns()), "hash": rows.content_hash(), "warnings": warnings, "names": names}
        (folder / "dataset.json").write_text(json.dumps(summary))

    folder = build_once(cache_dir / "datasets" / content_key(CACHE_VERSION, __version__, versions(), key), store)
    summary = json.loads((folder / "dataset.json").read_text())
    columns = {name: np.load(folder / f"{name}.npy", mmap_mode="r") for name in summary["columns"]}
    return Dataset(Transitions(**columns), summary["hash"], tuple(summary["warnings"]), summary["names"])
