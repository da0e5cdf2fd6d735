"""The user's files as one repaired dataset. The data commands and a sweep both read through here."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import gymnasium
import numpy as np
from numpy.typing import NDArray

from twbr_rllib.data.boundaries import episode_lengths, mend_episodes
from twbr_rllib.data.checks import constant_columns, doubts, mismatches, require_sizes
from twbr_rllib.data.formats import read_recording
from twbr_rllib.data.limits import require_size
from twbr_rllib.data.recording import Origin, Recording, Target
from twbr_rllib.data.repairs import mend_rows, scale_actions
from twbr_rllib.data.rewards import with_rewards
from twbr_rllib.data.roles import plain
from twbr_rllib.data.sample_times import sample_time
from twbr_rllib.data.vectors import in_system_order, without_padding
from twbr_rllib.envs.factory import describe, make_env
from twbr_rllib.envs.spaces import observation_parts
from twbr_rllib.errors import InputError
from twbr_rllib.records.messages import ShowProgress, System, silent
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.data import DataSettings
from twbr_rllib.settings.plugins import load_code
from twbr_rllib.settings.task import SystemSettings, TaskSettings

_SAMPLE_TIME_SPREAD = 1.1


@dataclass(frozen=True, eq=False)
class FileReading:
    """`returns`, `lengths` and `terminated` describe the episodes as logged, before any row was dropped."""

    path: Path
    format: str
    columns: Mapping[str, list[str]]
    origin: Origin | None
    transitions: Transitions
    places: NDArray[np.intp]  # each transition's row in the file
    stored_rows: int
    dropped: int  # by the repairs
    has_rewards: bool  # False where `needs_rewards` let zeros stand in
    returns: NDArray[np.float64]
    lengths: NDArray[np.intp]
    terminated: NDArray[np.bool_]
    sample_time: float | None
    warnings: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Reading:
    transitions: Transitions
    files: list[FileReading]
    warnings: list[str]


def target_of(task: TaskSettings) -> Target:
    if isinstance(task.env, SystemSettings):
        load_code(task.code)
        # In float32, as an environment's bounds and a dataset's actions are.
        low, high = (tuple(np.array(side, np.float32).tolist()) for side in (task.env.action_low, task.env.action_high))
        return Target(task.env_name, System(0, low, high, task.env.max_episode_steps), is_described=True)
    with make_env(task) as env:
        return target_of_env(env, task.env)


def target_of_env(env: gymnasium.Env, name: str) -> Target:
    """`env` is wrapped as `make_env` wraps it."""
    low, high = (tuple(getattr(env.observation_space, side).tolist()) for side in ("low", "high"))
    return Target(name, describe(env), (low, high), observation_parts=tuple(observation_parts(env) or ()))


def read_files(
    settings: DataSettings, target: Target | None = None, show: ShowProgress = silent, *, needs_rewards: bool = True
) -> Reading:
    """With no target, actions are not clipped, and only the data itself can show which endings are time-outs."""
    paths, rows = settings.files(), 0
    files: list[FileReading] = []
    for path in paths:
        show("Reading data", len(files), len(paths))
        files.append(read_file(path, settings, target, needs_rewards=needs_rewards))
        _require_same_sizes(files[0], files[-1])
        _require_same_order(files[0], files[-1])
        rows += len(files[-1].transitions)
        require_size("The data", (rows, files[0].transitions.observations.shape[1]))
    show("Reading data", len(paths), len(paths))
    return reading_of(files)


def reading_of(files: list[FileReading]) -> Reading:
    transitions, files = _joined(files)
    constant = constant_columns(transitions, files[0].columns, has_rewards=all(file.has_rewards for file in files))
    warnings = [*_by_file(files), *_between_files(files), *constant]
    return Reading(transitions, files, warnings)


def read_file(
    path: Path, settings: DataSettings, target: Target | None = None, *, needs_rewards: bool = True
) -> FileReading:
    return repaired(path, read_recording(path, settings), settings, target, needs_rewards=needs_rewards)


def repaired(
    path: Path, recording: Recording, settings: DataSettings, target: Target | None, *, needs_rewards: bool = True
) -> FileReading:
    try:
        with np.errstate(invalid="ignore", over="ignore"):  # NaNs and infinities get a warning of ours
            return _repaired(path, recording, settings, target, needs_rewards)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _repaired(
    path: Path, recording: Recording, settings: DataSettings, target: Target | None, needs_rewards: bool
) -> FileReading:
    system = target.system if target else None
    if target:
        recording = in_system_order(recording, target.observation_parts)
        recording = without_padding(recording, target.system.observation_size)
        require_sizes(recording, target)
    if settings.normalised_actions:
        recording = scale_actions(recording, system)
    recording = mend_episodes(
        recording, system.max_episode_steps if system else None, seeks_resets=not recording.is_ours
    )
    if has_rewards := needs_rewards or recording.has_rewards or settings.reward is not None:
        recording = with_rewards(recording, settings.reward)
    logged, interval = recording.transitions, sample_time(recording)
    lengths = episode_lengths(logged)
    returns = replace(logged, rewards=np.nan_to_num(logged.rewards, posinf=0, neginf=0)).episode_returns()
    terminated = logged.terminations[np.cumsum(lengths) - 1]
    mended = mend_rows(recording, system)
    knows_scale = settings.normalised_actions is not None
    shifts = mismatches(mended, target, knows_action_scale=knows_scale) if target else ()
    return FileReading(
        path=path,
        format=mended.format,
        columns=mended.columns,
        origin=mended.origin,
        transitions=mended.transitions,
        places=mended.places,
        stored_rows=mended.stored_rows,
        dropped=len(logged) - len(mended.transitions) + mended.non_steps + mended.overrun,
        has_rewards=has_rewards,
        returns=returns,
        lengths=lengths,
        terminated=terminated,
        sample_time=interval,
        warnings=(*doubts(mended), *mended.warnings, *shifts),
    )


def _require_same_sizes(first: FileReading, other: FileReading) -> None:
    sizes = [(file.transitions.observations.shape[1], file.transitions.actions.shape[1]) for file in (first, other)]
    if sizes[0] != sizes[1]:
        raise InputError(
            f"Observations and actions have sizes {sizes[0]} in {first.path}, but {sizes[1]} in {other.path}. The "
            "files of one dataset must come from one system."
        )


def _require_same_order(first: FileReading, other: FileReading) -> None:
    for role in ("observations", "actions"):
        one, another = ([plain(name) for name in file.columns.get(role, [])] for file in (first, other))
        if one != another and sorted(one) == sorted(another):
            raise InputError(
                f"{first.path} and {other.path} have their {role} in different orders. List each column in "
                f"data.columns.{role}."
            )


def _joined(files: list[FileReading]) -> tuple[Transitions, list[FileReading]]:
    """All rows, and the files with views of them in place of their own copies."""
    parts = [file.transitions for file in files]
    if len(parts) == 1:
        return parts[0], files
    if len({part.simulator_states.shape[1] for part in parts if part.simulator_states is not None}) > 1:
        parts = [replace(part, simulator_states=None) for part in parts]
    rows, ends = Transitions.concatenate(parts), np.cumsum([len(part) for part in parts])
    views = [rows[end - len(part) : end] for part, end in zip(parts, ends, strict=True)]
    return rows, [replace(file, transitions=view) for file, view in zip(files, views, strict=True)]


def _by_file(files: Sequence[FileReading]) -> Iterator[str]:
    """A warning that many files share is given once."""
    names = defaultdict(list)
    for file in files:
        for warning in file.warnings:
            names[warning].append(file.path.name)
    for warning, (first, *others) in names.items():
        each = f" That holds for each of these {len(others) + 1:,} files." if others else ""
        yield f"{first}{f' and {len(others):,} more' if others else ''}: {warning}{each}"


def _between_files(files: Sequence[FileReading]) -> Iterator[str]:
    if len(files) < 2:
        return
    first_with: dict[str, Path] = {}
    for file in files:
        if (twin := first_with.setdefault(file.transitions.content_hash(), file.path)) != file.path:
            yield f"{file.path.name}: It has the same rows as {twin.name}, so they count twice."
    lengths = {length for file in files for length in file.lengths.tolist()}
    if len(lengths) == 1 and all(file.terminated.tolist() == [True] for file in files):
        yield f"Every file is terminal after exactly {lengths.pop():,} steps. They are kept so, but may be time-outs."
    timed = sorted((file.sample_time, file.path.name) for file in files if file.sample_time)
    if timed and timed[-1][0] > _SAMPLE_TIME_SPREAD * timed[0][0]:
        yield f"The sample time is {timed[0][0]:.4g} in {timed[0][1]}, but {timed[-1][0]:.4g} in {timed[-1][1]}."
