"""The trials' noise, from how the logged actions move. It needs no torch, so a dry run can describe it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from twbr_rllib.policies.gaussian import Array
from twbr_rllib.policies.residual_parts import NOISE_LIMIT
from twbr_rllib.records.messages import System
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.residual import ResidualSettings

_ROWS = 100_000
_MOST_SMOOTHNESS = 0.9
_LEAST, _MOST = 0.04, 0.3  # shares of half the action range


@dataclass(frozen=True)
class Exploration:
    """At its full size, the noise moves an actuator about as far in a step as the logged controller did."""

    noise: Array  # [A]; its standard deviation, in the system's units
    smoothness: float  # its correlation from one step to the next
    usual_move: Array  # [A]; the mean size of a logged action's change in a step

    @classmethod
    def of(cls, offline: Transitions, system: System) -> Self:
        rows, half_range = offline[:_ROWS], np.subtract(system.action_high, system.action_low) / 2
        actions, goes_on = rows.actions / half_range, ~(rows.terminations | rows.truncations)[:-1]
        moves = np.diff(actions, axis=0)[goes_on] if goes_on.any() else np.zeros_like(actions)
        correlation = 1 - np.square(moves).mean() / max(2 * actions.var(axis=0).mean(), 1e-12)
        smoothness = round(float(np.clip(correlation, 0, _MOST_SMOOTHNESS)), 3)
        usual_move = np.abs(moves).mean(axis=0)
        noise = np.clip(usual_move * math.sqrt(math.pi / 4 / (1 - smoothness)), _LEAST, _MOST)
        return cls((noise * half_range).astype(np.float32), smoothness, (usual_move * half_range).astype(np.float32))


def straying(farthest: Array, noise: Array | None, names: Sequence[str]) -> str:
    """A clause whose subject is a policy. `names` are those of the data's action columns."""
    clause = f"strays from the prior's command by at most {_by_action(farthest, names)}"
    return (
        clause
        if noise is None
        else f"{clause}, noise included. That has a standard deviation of up to {_by_action(noise, names)}"
    )


def describe_trials(settings: ResidualSettings, offline: Transitions, system: System, names: Sequence[str]) -> str:
    """For a dry run."""
    noise, action_range = Exploration.of(offline, system).noise, np.subtract(system.action_high, system.action_low)
    first, last = (
        np.minimum(reach * action_range / 2 + NOISE_LIMIT * noise, action_range)
        for reach in (settings.first_reach, settings.max_reach)
    )
    growth = (
        f" While its episodes stay above the floor, that may grow to {_by_action(last, names)}: set residual.max_reach "
        "to hold it closer."
    )
    return (
        f"The run learns a correction to the prior's command. At first a trial {straying(first, noise, names)}."
        + growth * bool((last > first).any())
    )


def _by_action(sizes: Array, names: Sequence[str]) -> str:
    labels = (
        [f"`{name}`" for name in names] if len(names) == len(sizes) else [f"action {at}" for at in range(len(sizes))]
    )
    return ", ".join(f"{size:.3g} in {label}" for size, label in zip(sizes, labels, strict=True))
