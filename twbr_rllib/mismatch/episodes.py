"""Another estimator's scores, pooled over each episode, so that an episode is kept or dropped whole."""

from dataclasses import replace

import torch
from torch import Tensor

from twbr_rllib.mismatch.protocol import Estimator, Evidence, Mismatch


def episode_means(scores: Tensor, episodes: Tensor) -> Tensor:
    """Shapes: [N], and each row's episode [N] -> [episodes]."""
    return scores.new_zeros(int(episodes.max()) + 1).index_add_(0, episodes, scores) / torch.bincount(episodes)


class ByEpisode:
    def __init__(self, by_row: Estimator) -> None:
        self._by_row = by_row

    def fit(self, evidence: Evidence) -> None:
        self._by_row.fit(evidence)

    def score(self, evidence: Evidence) -> Mismatch:
        rows, (_, episodes) = Mismatch.of(self._by_row.score(evidence)), evidence.episodes.unique(return_inverse=True)
        gap, spread = (episode_means(scores, episodes)[episodes] for scores in (rows.gap, rows.spread))
        return replace(rows, gap=gap, spread=spread)
