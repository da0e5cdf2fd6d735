"""Checks each cell as far as is possible without running it, and gives its identity and the files that it reads."""

import json
import os
import platform
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Any

from twbr_rllib.control.forecast import Forecast, forecast
from twbr_rllib.data.loading import Dataset, load_offline
from twbr_rllib.data.summary import columns_note
from twbr_rllib.envs.factory import describe, make_env, physics_hash
from twbr_rllib.envs.spaces import observation_parts
from twbr_rllib.envs.twins import twin_rows
from twbr_rllib.errors import InputError
from twbr_rllib.linear.assembly import check_linear
from twbr_rllib.loop.derivation import layers_of
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.priors import prior_warning, run_priors
from twbr_rllib.records.messages import ShowProgress, System
from twbr_rllib.records.rows import RECORDED_PACKAGES, RunIdentity
from twbr_rllib.residual.choice import is_residual, within_limits
from twbr_rllib.residual.exploration import describe_trials
from twbr_rllib.settings.data import parts_of
from twbr_rllib.settings.derived import derive, unset_keys
from twbr_rllib.settings.grid import Cell
from twbr_rllib.settings.paths import content_key
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.task import TaskSettings

# Nodes may unpack a job in different places. Every process of the job starts there, so this one path suits them all.
JOB_FOLDER = PurePosixPath("/proc/self/cwd")
JOB_FILES = "files"  # in it, each of the user's files lies at its full path on the machine that submitted it


@dataclass(frozen=True)
class PlannedRun:
    identity: RunIdentity
    settings: RunSettings
    sample: str = ""  # as in its `Cell`
    unsampled_variant: str = ""
    trials: str = ""  # how far they will stray, if the run learns a correction
    given: RunSettings | None = None  # the settings as they were before some were derived, if any were


@dataclass(frozen=True)
class SweepPlan:
    runs: list[PlannedRun]
    forecasts: dict[str, Forecast]  # how each run's budget will be spent, by its id
    warnings: list[str]


@dataclass(frozen=True)
class _Task:
    system: System
    physics_hash: str
    observation_parts: str | None
    priors: tuple[Policy, ...]  # from outside
    data: Dataset
    warnings: tuple[str, ...]


def plan_runs(name: str, cells: Sequence[Cell], cache_dir: Path, show: ShowProgress) -> SweepPlan:
    """Raises InputError for the first cell that cannot work. It leaves each dataset in the cache for the trials."""
    tasks: dict[str, _Task] = {}
    trials: dict[str, str] = {}  # for each task and learner that have been checked
    runs, forecasts = [], {}
    for cell in cells:
        key = repr([getattr(cell.settings, field) for field in TaskSettings.model_fields])
        if cell.settings.linear.enabled:  # its check reads the learner's settings too
            key = repr(cell.settings.model_copy(update={"seed": 0}))
        if key not in tasks:
            tasks[key] = _check_task(cell.settings, cache_dir, show)
        settings = cell.settings
        chosen = (settings.replay.weight, settings.mismatch.estimator, settings.learner.loss_term, settings.residual)
        if (
            parts := repr((key, chosen, learns_a_correction := is_residual(settings, tasks[key].priors)))
        ) not in trials:
            _check_parts(settings, cache_dir, show)
            trials[parts] = _describe_trials(settings, tasks[key]) if learns_a_correction else ""
        task, given = tasks[key], None if learns_a_correction or settings.linear.enabled else settings
        if given is not None:
            settings = derive(given, task.system, task.data.transitions, layers_of(task.priors))
        identity = _identity(name, cell, settings, task)
        if identity.run_id not in forecasts:
            forecasts[identity.run_id] = forecast(settings, task.system.max_episode_steps)
            runs.append(PlannedRun(identity, settings, cell.sample, cell.unsampled_variant, trials[parts], given))
    return SweepPlan(runs, forecasts, list(dict.fromkeys(text for task in tasks.values() for text in task.warnings)))


def _check_task(settings: RunSettings, cache_dir: Path, show: ShowProgress) -> _Task:
    with make_env(settings) as env:
        system, physics, parts = describe(env), physics_hash(env), observation_parts(env)
    outside = [prior for prior in settings.priors.values() if not prior.is_trained]
    linear = settings.linear.enabled
    given = {} if linear else run_priors(settings, system, {})
    priors = check_linear(settings, cache_dir, show) if linear else given.values()
    data = load_offline(settings, cache_dir, show)
    within_limits(given, settings.limits, system, data.columns)  # which refuses what cannot hold
    notes = (columns_note(data.columns), *data.warnings, *(prior_warning(prior, system) for prior in outside))
    warnings = tuple(filter(None, notes))
    layout = None if parts is None else json.dumps(parts)
    return _Task(system, physics, layout, tuple(priors), data, warnings)


def _describe_trials(settings: RunSettings, task: _Task) -> str:
    return describe_trials(settings.residual, task.data.transitions, task.system, task.data.columns.get("actions", ()))


def _check_parts(settings: RunSettings, cache_dir: Path, show: ShowProgress) -> None:
    """The task's check has loaded the user's code. The imports bring torch, which a driver otherwise does without."""
    weight, estimator = settings.replay.weight, settings.mismatch.estimator
    if weight.is_users_own or estimator.is_users_own:
        from twbr_rllib.mismatch.catalog import check_users_parts

        check_users_parts(settings.replay, settings.mismatch)
    if settings.learner.loss_term:
        from twbr_rllib.learning.terms import build_loss_term

        build_loss_term(settings.learner.loss_term)
    if weight.needs_scores and estimator.type == "oracle":
        first_row = load_offline(settings, cache_dir, show).transitions[:1]
        try:
            with make_env(settings) as env:
                twin_rows(env, first_row)
        except InputError as error:
            raise InputError(f"The oracle cannot score this data. {error}") from error


def _identity(name: str, cell: Cell, settings: RunSettings, task: _Task) -> RunIdentity:
    """`settings` are the cell's, with the derived ones."""
    content, derived = settings.content_dump(), sorted({*unset_keys(cell.settings)} - {*unset_keys(settings)})
    assert isinstance(settings.env, str)  # the task's check refuses a system that is only described
    # The priors' hashes cover what no setting names, such as an ONNX model's external weights.
    prior_hashes = sorted(prior.hash for prior in task.priors)
    return RunIdentity(
        run_id=content_key(content, task.data.hash, task.physics_hash, *prior_hashes),
        sweep=name,
        env=settings.env,
        shift_kind=settings.shift.kind,
        shift_level=settings.shift.level,
        method=settings.method,
        variant=as_submitted(cell.variant),
        seed=settings.seed,
        budget=settings.budget,
        settings=as_submitted(json.dumps(settings.model_dump(mode="json"))),
        versions=json.dumps(_package_versions() | {"files": _file_hashes(settings, content), "derived": derived}),
        data_hash=task.data.hash,
        physics_hash=task.physics_hash,
        observation_parts=task.observation_parts,
    )


def as_submitted(text: str) -> str:
    """With each path into a job's archive replaced by the user's own."""
    return text.replace(f"{JOB_FOLDER / JOB_FILES}/", "/")


def _file_hashes(settings: RunSettings, content: dict[str, Any]) -> dict[str, Any]:
    """The versions of the user's own files, under the keys that name them."""
    named = {name: prior.files() for name, prior in settings.priors.items()}
    priors = {name: {key: content["priors"][name][key] for key in keys} for name, keys in named.items() if keys}
    return {"data": {"paths": content["data"]["paths"]}, "code": content["code"], "priors": priors}


@cache
def _package_versions() -> dict[str, Any]:
    return {"python": platform.python_version()} | {name: version(name) for name in RECORDED_PACKAGES}


def input_files(runs: Iterable[PlannedRun]) -> list[Path]:
    """Data, priors and code."""
    datasets: set[str] = set()
    priors: set[str] = set()
    code: set[str] = set()
    for run in runs:
        datasets.update(run.settings.data.paths)
        priors.update(path for prior in run.settings.priors.values() for path in prior.files().values())
        code.update(run.settings.code)
    parts = [part for path in datasets for part in parts_of(Path(path))]
    weights = [file for path in priors for file in _external_weights(Path(path))]
    return sorted({*parts, *weights, *map(Path, priors | code)})


def configured_files(runs: Iterable[PlannedRun]) -> list[Path]:
    """What `env_config` names below the working folder, such as a simulator's model or a folder of meshes."""
    texts = {text for run in runs for text in _texts(run.settings.env_config)}
    named = [Path(text) for text in texts if os.path.exists(text)]  # noqa: PTH110, since any text may come
    below = [path for path in named if path.parts and not path.is_absolute() and ".." not in path.parts]
    return sorted({file for path in below for file in (path, *path.rglob("*")) if file.is_file()})


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _external_weights(prior: Path) -> set[Path]:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        tensors = onnx.load(prior, format="protobuf", load_external_data=False).graph.initializer
    except DecodeError:  # a policy of another format
        return set()
    named = {prior.parent / entry.value for one in tensors for entry in one.external_data if entry.key == "location"}
    return named | set(filter(Path.is_file, (Path(f"{prior}.data"), Path(f"{prior}_data"))))  # a run's id covers these
