"""A finished run without its learner or its data: all that is needed to go on with its last gate."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import gymnasium

from twbr_rllib.checkpoints.file import decode_state, encode_state
from twbr_rllib.envs.factory import describe
from twbr_rllib.linear.assembly import features_for
from twbr_rllib.linear.files import is_linear_policy
from twbr_rllib.loop.local import LocalEpisodes
from twbr_rllib.loop.protocols import Learner
from twbr_rllib.loop.run import Run
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.priors import load_prior, run_priors
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.run import RunSettings

_CUT_OFF = (
    "`twbr certify` was cut off during an episode, which was played again with the same seed. The certificate holds "
    "only if how that episode was going had nothing to do with it."
)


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
