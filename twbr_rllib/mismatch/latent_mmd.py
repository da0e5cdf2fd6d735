"""The paper's third estimator: the MMD between offline and online steps in a learned latent space, near each (s, a)."""

import torch
from torch import Tensor

from twbr_rllib.mismatch.ensemble import DynamicsModel
from twbr_rllib.mismatch.protocol import EstimateError, Evidence
from twbr_rllib.mismatch.weights import thinned
from twbr_rllib.nets.rows import PackedRows

_ROWS_A_PASS = 512


def squared_mmd(first: Tensor, second: Tensor) -> Tensor:
    """The unbiased estimate, under a Gaussian kernel of unit width. Shapes: [B, K, D], [B, K, D] -> [B]."""

    def kernel_sum(left: Tensor, right: Tensor) -> Tensor:
        return torch.exp(-torch.cdist(left, right).square() / 2).sum(dim=(1, 2))

    count = first.shape[1]
    within = (kernel_sum(first, first) + kernel_sum(second, second) - 2 * count) / (count * (count - 1))
    return within - 2 * kernel_sum(first, second) / count**2


class LatentMmd:
    def __init__(self, model: DynamicsModel, neighbours: int = 16) -> None:
        self._model, self._neighbours = model, neighbours

    def fit(self, evidence: Evidence) -> None:
        sides = (evidence.offline, thinned(evidence))
        if min(map(len, sides)) < self._neighbours:
            raise EstimateError(f"it needs {self._neighbours} offline and online rows as neighbours")
        steps = [self._model.encode(rows.next_observations) - self._model.encode(rows.observations) for rows in sides]
        # In these units, a small displacement has an MMD of its own size in standard deviations.
        unit = steps[0].var(dim=0).sum().sqrt()
        self._sides = [(rows.state_actions, step / unit) for rows, step in zip(sides, steps, strict=True)]

    def score(self, evidence: Evidence) -> Tensor:
        rows = evidence.offline
        parts = [self._near(rows[start : start + _ROWS_A_PASS]) for start in range(0, len(rows), _ROWS_A_PASS)]
        return torch.cat(parts).clamp(min=0).sqrt()

    def _near(self, rows: PackedRows) -> Tensor:
        nearest = (
            steps[torch.cdist(rows.state_actions, places).topk(self._neighbours, largest=False).indices]
            for places, steps in self._sides
        )
        return squared_mmd(*nearest)
