"""Whether a run learns a correction, and the limits that its policies carry."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from twbr_rllib.data.roles import plain
from twbr_rllib.errors import InputError
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.limits import Limits
from twbr_rllib.policies.residual import ResidualPolicy
from twbr_rllib.records.history import present_system
from twbr_rllib.records.messages import System
from twbr_rllib.settings.plugins import did_you_mean
from twbr_rllib.settings.residual import LimitSettings
from twbr_rllib.settings.run import RunSettings


def is_residual(settings: RunSettings, priors: Iterable[Policy]) -> bool:
    """Trained priors may be left out. A rival method, or a part of the user's own, is written for a whole policy."""
    if settings.needs_a_correction or settings.residual.enabled is False:
        return bool(settings.needs_a_correction)
    parts = settings.replay.weight, settings.mismatch.estimator
    learner = settings.learner
    is_custom = learner.entropy.temperature or learner.loss_term or any(part.is_users_own for part in parts)
    has_outsider = not all(isinstance(prior, GaussianPolicy) for prior in priors)
    return has_outsider and not (is_custom or settings.needs_a_copy)


def resolve_limits(settings: LimitSettings, system: System, names: Sequence[str]) -> Limits:
    """`names` are those of the data's observation columns."""
    limits = Limits.none(present_system(system).observation_size)
    taken: dict[int, str] = {}
    for key, (low, high) in settings.observations.items():
        if (index := _index(key, names, len(limits.low))) in taken:
            raise InputError(f"limits.observations has `{taken[index]}` and `{key}`, which are one column. Keep one.")
        taken[index] = key
        limits.low[index], limits.high[index] = -np.inf if low is None else low, np.inf if high is None else high
    if (change := settings.action_change) is None:
        return limits
    if len(change) not in (1, system.action_size):
        raise InputError(
            f"limits.action_change has {len(change)} numbers, but an action has {system.action_size}. Give one number, "
            "or one for each action."
        )
    return Limits(limits.low, limits.high, np.full(system.action_size, change, np.float32))


def within_limits(
    priors: Mapping[str, Policy], settings: LimitSettings, system: System, columns: Mapping[str, Sequence[str]]
) -> dict[str, Policy]:
    """The limits hold in the priors' own episodes too. `columns` has the names in the data, by role."""
    for name, prior in priors.items():
        if not isinstance(prior, ResidualPolicy):
            continue
        lacks_change = prior.limits.action_change is not None and settings.action_change is None
        if lacks_change or (prior.limits.sides and not settings.observations):
            raise InputError(
                f"The prior `{name}` was learned under limits, which a new correction on top of it would not keep. "
                "Declare them under `limits` again: its certificate lists them."
            )
    if not settings.are_declared:
        return dict(priors)
    limits = resolve_limits(settings, system, columns.get("observations", ()))
    low, high = np.array([system.action_low, system.action_high], np.float32)
    return {name: ResidualPolicy(prior, system.observation_size, low, high, limits) for name, prior in priors.items()}


def _index(key: str, names: Sequence[str], size: int) -> int:
    names = names if len(names) == size else ()
    exact, alike = ([at for at, name in enumerate(names) if form(name) == form(key)] for form in (str, plain))
    if len(found := exact or alike) == 1:
        return found[0]
    if key.isdecimal() and int(key) < size:
        return int(key)
    known = f"The data's are {', '.join(names)}. Give one of them, or" if names else "The data names none, so give"
    raise InputError(
        f"limits.observations: `{key}` is {'more than one' if found else 'no'} observation.{did_you_mean(key, names)} "
        f"{known} an index from 0 to {size - 1}."
    )
