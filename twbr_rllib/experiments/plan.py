"""Checks each cell as far as is possible without running it, and gives it its identity."""

import json
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from twbr_rllib.control.forecast import Forecast, forecast
from twbr_rllib.data.loading import load_offline
from twbr_rllib.envs.factory import describe, make_env, physics_hash
from twbr_rllib.policies.priors import load_prior
from twbr_rllib.records.progress import ShowProgress
from twbr_rllib.records.rows import RunIdentity
from twbr_rllib.settings.cache import content_key
from twbr_rllib.settings.grid import Cell
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.task import TaskSettings

RECORDED_PACKAGES = ("twbr-rllib", "torch", "ray", "gymnasium", "mujoco", "numpy")


@dataclass(frozen=True)
class PlannedRun:
    identity: RunIdentity
    settings: RunSettings


@dataclass(frozen=True)
class Plan:
    runs: list[PlannedRun]
    forecasts: dict[str, Forecast]  # how each run's budget will be spent, by its id
    warnings: list[str]


@dataclass(frozen=True)
class _Task:
    max_episode_steps: int
    physics_hash: str
    data_hash: str
    warnings: tuple[str, ...]


def plan_runs(name: str, cells: Sequence[Cell], cache_dir: Path, show: ShowProgress) -> Plan:
    """Raises InputError for the first cell that cannot work. It leaves each dataset in the cache for the trials."""
    tasks: dict[str, _Task] = {}
    runs, forecasts = [], {}
    for cell in cells:
        key = repr([getattr(cell.settings, field) for field in TaskSettings.model_fields])
        if key not in tasks:
            tasks[key] = _check_task(cell.settings, cache_dir, show)
        identity = _identity(name, cell, tasks[key])
        if identity.run_id not in forecasts:
            forecasts[identity.run_id] = forecast(cell.settings, tasks[key].max_episode_steps)
            runs.append(PlannedRun(identity, cell.settings))
    return Plan(runs, forecasts, list(dict.fromkeys(text for task in tasks.values() for text in task.warnings)))


def _check_task(settings: RunSettings, cache_dir: Path, show: ShowProgress) -> _Task:
    with make_env(settings) as env:
        system, physics = describe(env), physics_hash(env)
    for prior in settings.priors.values():
        if not prior.is_trained:
            load_prior(prior, system)
    data = load_offline(settings, cache_dir, show)
    return _Task(system.max_episode_steps, physics, data.hash, data.warnings)


def _identity(name: str, cell: Cell, task: _Task) -> RunIdentity:
    settings, content = cell.settings, cell.settings.content_dump()
    return RunIdentity(
        run_id=content_key(content, task.data_hash, task.physics_hash),
        sweep=name,
        env=settings.env,
        shift_kind=settings.shift.kind,
        shift_level=settings.shift.level,
        method=settings.method,
        variant=cell.variant,
        seed=settings.seed,
        budget=settings.budget,
        settings=json.dumps(settings.model_dump(mode="json")),
        versions=json.dumps(_package_versions() | {"files": _file_hashes(content)}),
        data_hash=task.data_hash,
        physics_hash=task.physics_hash,
    )


def _file_hashes(content: dict[str, Any]) -> dict[str, Any]:
    """The versions of the user's own files, under the keys that name them."""
    priors = {name: {"path": prior["path"]} for name, prior in content["priors"].items() if prior["path"]}
    return {"data": {"paths": content["data"]["paths"]}, "code": content["code"], "priors": priors}


@cache
def _package_versions() -> dict[str, Any]:
    return {"python": platform.python_version()} | {name: version(name) for name in RECORDED_PACKAGES}
