"""The settings that nobody has to choose, derived from the offline data, the horizon and the budget.

None depends on the units of the rewards, observations or actions. A key that the user or the method sets is left alone.
A correction and the linear learner derive nothing, and take the fixed defaults.
"""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from twbr_rllib.records.messages import System
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.keys import Values, nest
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.schema import Model

_NEUTRAL_REGIMES = ("regimes.threshold", "regimes.offline_mass", "regimes.exploration", "regimes.gate_frequency")
DERIVED_KEYS = (
    *("networks.hidden", "learner.batch_size", "learner.update_ratio", "learner.critic_warmup"),
    *("learner.discount", "learner.reward_scale", "learner.actor_step_size", "pretrain.action_noise"),
    *("kl.anchor", "kl.weight", "kl.decay", "prior_choice.episodes"),
    *("replay.imagined_mass", "replay.reward_threshold", "replay.ramp_steps"),
    *("replay.refresh_every", *_NEUTRAL_REGIMES),
)

NARROW, _WIDE, BATCH_SIZE = (64, 64), (128, 128), 128
_SCALED_UNIT = 0.2  # what the rewards' unit is to the critics
_KL_A_STEP = 6e-4  # for each step of the critics' horizon, since their errors add up along it
_UPDATES, _MOST_UPDATES_A_STEP = 300_000, 5.0
_ESTIMATORS_OF_THE_GAP = ("ensemble", "episodes", "oracle")  # their mismatch is a distance between next states
_SAMPLED_ROWS = 100_000


def derive(
    settings: RunSettings, system: System, offline: Transitions, prior_layers: tuple[int, ...] = ()
) -> RunSettings:
    """With every derived key set, so that deriving again changes nothing.

    `prior_layers` are the hidden layers of a prior that the actor could take over exactly.
    """
    values = _values(settings, system, offline) | ({"networks.hidden": prior_layers} if prior_layers else {})
    return _filled(settings, nest({key: values[key] for key in unset_keys(settings)}))


def with_fixed_defaults(settings: RunSettings) -> RunSettings:
    """So that nothing will be derived."""
    return _filled(settings, nest(values_of(settings, unset_keys(settings))))


def unset_keys(settings: RunSettings) -> tuple[str, ...]:
    return tuple(key for key in DERIVED_KEYS if not _is_set(settings, key))


def values_of(settings: RunSettings, keys: tuple[str, ...]) -> Values:
    return {key: reduce(getattr, key.split("."), settings) for key in keys}


def _values(settings: RunSettings, system: System, offline: Transitions) -> Values:
    """Where the data has endings, such as falls, they lie far ahead of their causes and noise brings them about."""

    def chosen(key: str, derived: Any) -> Any:
        return values_of(settings, (key,))[key] if _is_set(settings, key) else derived

    horizon, budget, replay = system.max_episode_steps, settings.budget, settings.replay
    has_endings, natural_scale = bool(offline.terminations.any()), _SCALED_UNIT / reward_unit(offline)
    discount = chosen("learner.discount", min(max(1 - 5 / horizon, 0.9), 0.99 if has_endings else 0.98))
    # These weigh against scaled rewards, so another scale would change what the user meant by them.
    needs_fixed_scale = chosen("kl.weight", 0) or _is_set(settings, "kl.max_weight") or settings.learner.loss_term
    scale = chosen("learner.reward_scale", settings.learner.reward_scale if needs_fixed_scale else natural_scale)
    ratio = chosen("learner.update_ratio", min(max(_UPDATES / budget, 1.0), _MOST_UPDATES_A_STEP))
    knows_the_gap = replay.weight.needs_scores and settings.mismatch.estimator.type in _ESTIMATORS_OF_THE_GAP
    # Rollouts would take most of each batch from a user who has said what a batch should hold.
    is_batch_the_users = settings.learner.loss_term or replay.weight.is_users_own or not replay.mass
    anchor = chosen("kl.anchor", "moving" if settings.prior_choice.blend == "none" else "prior")
    opening = settings.prior_choice.share * budget / horizon / len(settings.priors)
    return {
        "networks.hidden": NARROW if system.observation_size <= NARROW[0] // 2 else _WIDE,
        "learner.batch_size": BATCH_SIZE,
        "learner.update_ratio": ratio,
        "learner.critic_warmup": min(1000, budget // 5),
        "learner.discount": discount,
        "learner.reward_scale": scale,
        "learner.actor_step_size": 5e-4,
        "pretrain.action_noise": 0.3 if has_endings else 0.45,
        "kl.anchor": anchor,
        "kl.weight": _KL_A_STEP / (1 - discount) * (scale / natural_scale),
        "kl.decay": 1.0 if anchor == "moving" else settings.kl.decay,
        "prior_choice.episodes": min(max(round(opening), 2), 4),
        "replay.imagined_mass": 1.0 if knows_the_gap and not is_batch_the_users else 0.0,
        "replay.reward_threshold": 0.25,
        "replay.ramp_steps": min(1000, budget // 15),
        "replay.refresh_every": min(1000, max(budget // 5, 1)),
        **dict.fromkeys(_NEUTRAL_REGIMES, (1.0, 1.0, 1.0, 1.0)),
    }


def reward_unit(offline: Transitions) -> float:
    """The rewards' spread, or half their size if that is more. A rare penalty is left out."""
    rewards = offline.rewards[:: 1 + len(offline) // _SAMPLED_ROWS].astype(np.float64)
    usual = rewards.clip(*np.quantile(rewards, [0.01, 0.99]))
    unit = max(usual.std(), np.abs(usual).mean() / 2) or np.abs(rewards).max() or 1.0
    return float(np.float32(unit))  # a run's id rests on it, so it must not keep the last bits of a sum


def _is_set(settings: RunSettings, key: str) -> bool:
    section, name = key.split(".")
    return name in getattr(settings, section).model_fields_set


def _filled(section: Model, values: Mapping[str, Any]) -> Model:
    parts = {
        name: _filled(getattr(section, name), value) if isinstance(value, Mapping) else value
        for name, value in values.items()
    }
    return section.model_copy(update=parts)
