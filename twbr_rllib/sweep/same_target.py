"""Rebuilding a finished run's target from its row, and refusing one that is no longer the same."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gymnasium

from twbr_rllib.envs.factory import make_env, physics_hash
from twbr_rllib.errors import InputError
from twbr_rllib.records.folder import Row
from twbr_rllib.settings.data import DataSettings
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.schema import validated

_WAY_OUT = "A test can only go on with the system and the priors that it began with. Undo the change, or run afresh."


@contextmanager
def same_target(run: Row) -> Iterator[tuple[RunSettings, gymnasium.Env]]:
    """It reads no offline data, and compares the user's files before it imports them."""
    settings = _with_files_found(validated(RunSettings, json.loads(run["settings"])))
    then = json.loads(run["versions"])["files"]
    now = settings.model_copy(update={"data": DataSettings()}).content_dump()
    changed = [path for path in settings.code if now["code"][Path(path).stem] != then["code"][Path(path).stem]]
    for name, prior in settings.priors.items():
        files = prior.files().items()
        changed += [path for key, path in files if now["priors"][name][key] != then["priors"][name][key]]
    if changed:
        raise InputError(f"{changed[0]} has changed since this run. {_WAY_OUT}")
    with make_env(settings) as env:
        if physics_hash(env) != run["physics_hash"]:
            raise InputError(f"The physics of {settings.env_name} has changed since this run. {_WAY_OUT}")
        yield settings, env


def _with_files_found(settings: RunSettings) -> RunSettings:
    priors = {
        name: prior.model_copy(update={key: _found(path) for key, path in prior.files().items()})
        for name, prior in settings.priors.items()
    }
    return settings.model_copy(update={"code": tuple(map(_found, settings.code)), "priors": priors})


def _found(path: str) -> str:
    """A project that has moved, or that ran on a cluster, has its files below the working folder."""
    parts = Path(path).parts
    for place in (Path(*parts[first:]) for first in range(len(parts))):
        if place.is_file():
            return str(place.absolute())
    raise InputError(f"This run used {path}, which is not there now. Put it back, or in the working folder.")
