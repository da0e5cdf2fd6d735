"""What the end of an episode is worth to a critic. Offline rows do not say whether an ending was a failure."""

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.records.transitions import Transitions

_ROWS_A_PASS = 1024


def failure_value(failure_reward: float, *, discount: float) -> float:
    """The value of the state that a failure leads to. Time-outs bootstrap, so a critic's horizon is infinite."""
    return failure_reward / (1 - discount)


def endings_are_failures(offline: Transitions) -> bool:
    """A guess from the data alone: a recorded controller that works seldom fails, and often reaches its goal."""
    return 2 * int(offline.terminations.sum()) < len(offline.episode_starts())


def offline_failure_reward(offline: Transitions) -> float:
    """The worth of each step after any offline ending, before the target has been seen: twice the usual cost."""
    return min(2 * float(offline.rewards.mean(dtype=np.float64)), 0.0) if endings_are_failures(offline) else 0.0


def failed_like_nearest(
    endings: NDArray[np.floating], known: NDArray[np.floating], failed: NDArray[np.bool_], *, otherwise: bool
) -> NDArray[np.bool_]:
    """Whether the nearest known ending was a failure, or `otherwise` while none is known.

    An ending is a standardised last observation. Shapes: [N, O], [M, O], [M] -> [N].
    """
    if not len(known):
        return np.full(len(endings), otherwise)
    if failed.all() or not failed.any():
        return np.full(len(endings), failed[0])
    known = known.astype(np.float64)
    half_squares = np.square(known).sum(axis=1) / 2
    parts = np.array_split(endings, 1 + len(endings) // _ROWS_A_PASS)
    return np.concatenate([failed[(half_squares - part @ known.T).argmin(axis=1)] for part in parts])
