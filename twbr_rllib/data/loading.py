"""A run's offline data: read or recorded once, and then shared through the cache."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from twbr_rllib import __version__
from twbr_rllib.data.collection import collect
from twbr_rllib.data.formats import read_recording
from twbr_rllib.data.recipes import recipe_policies, recipe_rows
from twbr_rllib.data.recording import Origin
from twbr_rllib.data.repairs import Repaired, repair
from twbr_rllib.envs.factory import describe, make_env, physics_hash
from twbr_rllib.envs.simulators import versions
from twbr_rllib.errors import InputError
from twbr_rllib.records.files import build_once
from twbr_rllib.records.progress import ShowProgress, silent
from twbr_rllib.records.system import System
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.cache import content_key
from twbr_rllib.settings.paths import file_hash, file_stamp
from twbr_rllib.settings.task import ShiftSettings, TaskSettings

# Raise it when a reader, a repair or an entry's layout changes, so that older entries are not reused.
CACHE_VERSION = 1


@dataclass(frozen=True, eq=False)
class Dataset:
    transitions: Transitions  # read-only and memory-mapped, so that processes share its pages
    hash: str
    warnings: tuple[str, ...]


def load_offline(task: TaskSettings, cache_dir: Path, show: ShowProgress = silent) -> Dataset:
    """The task's data, checked against its environment. Once it is cached, a load reads none of its rows."""
    if task.data.recipe is not None:
        return _load_recipe(task, cache_dir, show)
    with make_env(task) as env:
        system = describe(env)
    files = task.data.files()
    key = (task.env, system, [(path.name, _remembered_hash(path, cache_dir)) for path in files])
    return _cached(cache_dir, key, lambda: _read_files(files, task.env, system, show))


def _load_recipe(task: TaskSettings, cache_dir: Path, show: ShowProgress) -> Dataset:
    with make_env(task.model_copy(update={"shift": ShiftSettings()})) as env:
        system, rows, seed = describe(env), recipe_rows(task), task.data.seed
        if task.shift.is_users_own:
            _require_same_spaces(task, system)
        policies = recipe_policies(task, system)
        key = (physics_hash(env), [policy.hash for policy in policies], rows, seed)
        return _cached(cache_dir, key, lambda: (collect(env, policies, rows, seed, show), []))


def _require_same_spaces(task: TaskSettings, nominal: System) -> None:
    with make_env(task) as env:
        target = describe(env)
    if replace(target, max_episode_steps=nominal.max_episode_steps) != nominal:
        raise InputError(
            f"{task.shift.kind} changes the observations or the action range, so a recipe's data does not fit. Record "
            "data with `twbr collect`, with the shift at level 0."
        )


def _read_files(files: list[Path], env: str, system: System, show: ShowProgress) -> Repaired:
    parts: list[Transitions] = []
    warnings: list[str] = []
    for path in files:
        show("Reading data", len(parts), len(files))
        recording = read_recording(path)
        try:
            rows, changes = repair(recording, system)
        except InputError as error:
            raise InputError(f"{path} cannot be used for {env}: {error}") from error
        parts.append(rows)
        warnings += [f"{path.name}: {text}" for text in (*changes, *_differences(recording.origin, env))]
    show("Reading data", len(files), len(files))
    if len({part.simulator_states.shape[1] for part in parts if part.simulator_states is not None}) > 1:
        parts = [replace(part, simulator_states=None) for part in parts]
    return (parts[0] if len(parts) == 1 else Transitions.concatenate(parts)), warnings


def _differences(origin: Origin | None, env: str) -> list[str]:
    """Shifts that the user may not know of."""
    if origin is None:
        return []
    then, now = {"environment": origin.env, **origin.versions}, {"environment": env, **versions()}
    return [f"Recorded with {key} {then[key]}, not {now[key]}." for key in now if then.get(key, now[key]) != now[key]]


def _remembered_hash(path: Path, cache_dir: Path) -> str:
    """The file's hash, which only the first process to see this state of the file computes."""

    def remember(folder: Path) -> None:
        (folder / "hash").write_text(file_hash(path))

    entry = cache_dir / "file-hashes" / content_key(path, file_stamp(path))
    return (build_once(entry, remember) / "hash").read_text()


def _cached(cache_dir: Path, key: tuple, produce: Callable[[], Repaired]) -> Dataset:
    def store(folder: Path) -> None:
        rows, warnings = produce()
        for name, column in rows.columns().items():
            np.save(folder / f"{name}.npy", np.ascontiguousarray(column))
        summary = {"columns": list(rows.columns()), "hash": rows.content_hash(), "warnings": warnings}
        (folder / "dataset.json").write_text(json.dumps(summary))

    folder = build_once(cache_dir / "datasets" / content_key(CACHE_VERSION, __version__, versions(), key), store)
    summary = json.loads((folder / "dataset.json").read_text())
    columns = {name: np.load(folder / f"{name}.npy", mmap_mode="r") for name in summary["columns"]}
    return Dataset(Transitions(**columns), summary["hash"], tuple(summary["warnings"]))
