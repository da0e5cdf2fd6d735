"""Which of the linear learner's rows ended in a failure."""

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.linear.ridge import Array
from twbr_rllib.linear.rows import distinct
from twbr_rllib.mismatch.endings import endings_are_failures, failed_like_nearest
from twbr_rllib.records.transitions import Transitions


class OfflineFailures:
    """`different` holds each different row of `offline` once."""

    def __init__(self, offline: Transitions, different: Transitions) -> None:
        self._guess, self._ended = endings_are_failures(offline), different.terminations
        spread = offline.observations.std(axis=0, dtype=np.float64)
        self._spread = np.where(spread > 0, spread, 1.0)
        self._endings = different.next_observations[self._ended] / self._spread

    def like(self, online: Transitions, failed: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """For each different offline row, judged by the online rows, of which `failed` marks the failures."""
        known, labels = online.next_observations[online.terminations] / self._spread, np.zeros_like(self._ended)
        labels[self._ended] = failed_like_nearest(
            self._endings, known, failed[online.terminations], otherwise=self._guess
        )
        return labels


def distinct_by_outcome(rows: Transitions, failed: NDArray[np.bool_]) -> tuple[Transitions, Array, NDArray[np.bool_]]:
    """As `distinct`, with which rows failed. The same step may fail once and succeed another time."""
    (others, other_counts), (failures, failure_counts) = distinct(rows[~failed]), distinct(rows[failed])
    counts = np.concatenate([other_counts, failure_counts])
    return Transitions.concatenate([others, failures]), counts, np.arange(len(counts)) >= len(others)
