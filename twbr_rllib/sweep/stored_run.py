"""What `twbr certify` goes on from: a finished run without its learner or its data, and that run's own target."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import gymnasium

from twbr_rllib.checkpoints.file import decode_state, encode_state
from twbr_rllib.envs.factory import describe, make_env, physics_hash
from twbr_rllib.errors import InputError
from twbr_rllib.linear.assembly import features_for
from twbr_rllib.linear.files import is_linear_policy
from twbr_rllib.loop.protocols import Learner
from twbr_rllib.loop.run import Run
from twbr_rllib.loop.sampler import LocalEpisodes
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.priors import load_prior, run_priors
from twbr_rllib.records.folder import Row
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.data import DataSettings
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.schema import validated
from twbr_rllib.sweep.plan import as_submitted

_CUT_OFF = (
    "`twbr certify` was cut off during an episode, which was played again with the same seed. The certificate holds "
    "only if how that episode was going had nothing to do with it."
)

_WAY_OUT = "A test can only go on with the system and the priors that it began with. Undo the change, or run afresh."


@dataclass(frozen=True)
class _NoLearner:
    """A run that is being certified learns nothing, and calls only these."""

    stored_priors: Mapping[str, Policy]

    def priors(self) -> Mapping[str, Policy]:
        return self.stored_priors

    def observe(self, transitions: Transitions, *, failed: bool) -> None:
        """Drops them."""

    def forget_target(self) -> None:
        """It has no rows to forget."""


def dump_run(run: Run, *, is_playing: bool = False) -> bytes:
    """`is_playing` says that a wave starts now, so that whoever finds this file knows that it was cut off."""
    run.require_whole()
    return encode_state({"run": run.get_state(), "priors": run.priors, "is_playing": is_playing})


def load_run(data: bytes, settings: RunSettings, env: gymnasium.Env) -> Run:
    saved = decode_state(data, known=[settings, *_stored_by_name(settings, env)])
    learner = cast(Learner, _NoLearner(saved["priors"]))
    run = Run(settings, describe(env).max_episode_steps, learner, LocalEpisodes(env))
    run.set_state(saved["run"])
    if saved["is_playing"]:
        run.note("cut off", _CUT_OFF)
    return run


def _stored_by_name(settings: RunSettings, env: gymnasium.Env) -> list[Any]:
    """The priors from outside, and a linear run's feature map."""
    if not settings.linear.enabled:
        return list(run_priors(settings, describe(env), trained={}).values())
    outside = [one for one in settings.priors.values() if one.policy or (one.path and not is_linear_policy(one.path))]
    return [features_for(env, settings.linear), *(load_prior(prior, describe(env)) for prior in outside)]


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
    parts = Path(as_submitted(path)).parts  # an earlier release recorded a job's own paths
    for place in (Path(*parts[first:]) for first in range(len(parts))):
        if place.is_file():
            return str(place.absolute())
    raise InputError(f"This run used {path}, which is not there now. Put it back, or in the working folder.")
