"""Transitions as the linear learner sees them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.errors import InputError
from twbr_rllib.linear.features import Features
from twbr_rllib.linear.ridge import Array
from twbr_rllib.records.transitions import Transitions

MAX_NUMBERS = 200_000_000  # 1.6 GB


@dataclass(frozen=True, eq=False)
class FeatureRows:
    """Nothing follows a termination, so the next features there are zero."""

    features: Array  # [N, d]
    rewards: Array  # [N]
    next_choices: Array  # [N, K, d], for each action in the next state
    next_states: Array  # [N, m]
    counts: Array  # [..., N], how much each row weighs; leading axes hold independent datasets

    @classmethod
    def of(cls, transitions: Transitions, features: Features, counts: Array | None = None) -> Self:
        require_room(len(transitions), features, transitions.observations)
        goes_on = ~transitions.terminations[:, None]
        return cls(
            features=features.of_pairs(transitions.observations, transitions.actions),
            rewards=transitions.rewards.astype(np.float64),
            next_choices=features.of_choices(transitions.next_observations) * goes_on[:, None],
            next_states=features.of_states(transitions.next_observations) * goes_on,
            counts=np.ones(len(transitions)) if counts is None else counts,
        )

    def __getitem__(self, rows: NDArray) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    def __add__(self, other: Self) -> Self:
        return type(self)(**{name: np.concatenate([one, vars(other)[name]]) for name, one in vars(self).items()})

    def counted(self, counts: Array) -> Self:
        return replace(self, counts=counts)


def distinct(transitions: Transitions) -> tuple[Transitions, Array]:
    """Each different row once, and how often it occurs. A finite MDP has few, whatever the size of its data."""
    rows = transitions
    table = np.column_stack([rows.observations, rows.actions, rows.rewards, rows.next_observations, rows.terminations])
    as_bytes = np.ascontiguousarray(table).view(f"V{table.itemsize * table.shape[1]}")
    _, first, counts = np.unique(as_bytes, return_index=True, return_counts=True)
    return rows[first], counts.astype(np.float64)


def require_room(rows: int, features: Features, observations: NDArray) -> None:
    if (numbers := rows * features.of_choices(observations[:1]).size) > MAX_NUMBERS:
        raise InputError(
            f"{rows:,} different rows need {numbers:,} features (rows × actions × features), and the linear learner "
            f"holds {MAX_NUMBERS:,}. Use fewer of one of the three."
        )
