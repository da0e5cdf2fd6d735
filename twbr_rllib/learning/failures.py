"""Charges the replay's failures, so that ending an episode never looks like a way to stop its costs."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from twbr_rllib.learning.replay import ReplayBuffer
from twbr_rllib.mismatch.endings import endings_are_failures, failed_like_nearest, failure_value
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.records.transitions import Transitions


class Failures:
    """The charges stay apart from the rows, since the estimator must see the rewards as they were recorded."""

    def __init__(self, replay: ReplayBuffer, offline: Transitions, discount: float) -> None:
        self._replay, self._discount = replay, discount
        self._offline_guess = endings_are_failures(offline)

    def charges(self, failure_reward: float) -> Tensor | None:
        """What each row's Bellman target gains, unscaled, under the indices of `Replay.draw`. None if all are 0."""
        if not failure_reward:
            return None
        pool, online = self._replay.pool, self._replay.online
        (pool_rows, pool_endings), (online_rows, online_endings) = _endings(pool), _endings(online)
        failed = ~np.isin(online_rows, self._replay.successes)
        pool_failed = failed_like_nearest(pool_endings, online_endings, failed, otherwise=self._offline_guess)
        rows = np.concatenate([pool_rows[pool_failed], len(pool) + online_rows[failed]])
        if not len(rows):
            return None
        charges = online.packed.new_zeros(len(pool) + len(online))
        charges[torch.from_numpy(rows)] = self._discount * failure_value(failure_reward, discount=self._discount)
        return charges


def _endings(rows: PackedRows) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """The terminated rows, and their last observations."""
    ended = (rows.continues == 0).nonzero()[:, 0]
    return ended.cpu().numpy(), rows.next_observations[ended].cpu().numpy()
