"""Weighted fitted iteration (equation 5)."""

import numpy as np

from twbr_rllib.linear.ridge import Array
from twbr_rllib.linear.rows import FeatureRows

_SETTLED = 1e-8


def bellman_targets(
    rows: FeatureRows,
    critic: Array,
    *,
    discount: float,
    policy: Array | None = None,
    terminal_values: Array | float = 0.0,
) -> Array:
    """With the next actions' probabilities [N, K] it evaluates that policy, and without them the greedy one.

    `terminal_values` [N] are below 0 where a row ends in a failure that is charged, and 0 elsewhere.
    A projected backup need not contract, so values are clipped to what the rewards allow. Shapes: [..., d] -> [..., N].
    """
    size, actions, dimension = rows.next_choices.shape
    action_values = (critic @ rows.next_choices.reshape(-1, dimension).T).reshape(*critic.shape[:-1], size, actions)
    values = action_values.max(axis=-1) if policy is None else np.vecdot(action_values, policy)
    low, high = rows.rewards.min(initial=0) / (1 - discount), rows.rewards.max(initial=0) / (1 - discount)
    return rows.rewards + discount * (values + terminal_values).clip(np.min(terminal_values, initial=low), high)


def fit_critic(
    rows: FeatureRows,
    *,
    discount: float,
    ridge: float,
    policy: Array | None = None,
    terminal_values: Array | float = 0.0,
    start: Array | None = None,
    iterations: int = 10_000,
) -> Array:
    """Regresses on the targets until nothing moves. An offline row's count must include its weight and the mass."""
    weighted = rows.features.T * rows.counts[..., None, :]
    projection = np.linalg.solve(weighted @ rows.features + ridge * np.eye(rows.features.shape[1]), weighted)
    critic = np.zeros(projection.shape[:-1]) if start is None else start
    for _ in range(iterations):
        targets = bellman_targets(rows, critic, discount=discount, policy=policy, terminal_values=terminal_values)
        previous, critic = critic, (projection @ targets[..., None])[..., 0]
        if np.abs(critic - previous).max() <= _SETTLED * np.abs(critic).max():
            break
    return critic
