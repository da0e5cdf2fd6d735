"""Transfer-weighted replay: one flat tensor of online rows and a pool of weighted offline rows."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from twbr_rllib.learning.prior_heads import BLOCK_ROWS, PriorHeads
from twbr_rllib.nets.mlp import StackedMLP
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.records.system import System
from twbr_rllib.records.transitions import Transitions


def draw_indices(total: int, rows: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """A uniform sample without replacement, in order."""
    return np.sort(rng.choice(total, min(rows, total), replace=False))


def draw_pool(offline: Transitions, rows: int, rng: np.random.Generator) -> Transitions:
    """Only the sample's pages of a memory-mapped dataset are touched."""
    return offline[draw_indices(len(offline), rows, rng)]


class ReplayBuffer:
    """The pool comes first in the tensor and the online rows follow, so a batch is a single gather."""

    def __init__(self, system: System, *, pool_rows: int, online_rows: int, device: torch.device) -> None:
        width = 2 * system.observation_size + system.action_size + 2
        capacity = BLOCK_ROWS * math.ceil((pool_rows + online_rows) / BLOCK_ROWS)
        self._rows = PackedRows(torch.zeros(capacity, width, device=device), system.observation_size)
        self._prior_heads = PriorHeads(self._rows.observations, system.action_size)
        self._pool_rows = self._end = pool_rows
        self.successes: list[int] = []  # the online rows whose termination was no failure
        self.set_weights(torch.zeros(pool_rows, device=device))

    @property
    def pool(self) -> PackedRows:
        return self._rows[: self._pool_rows]

    @property
    def online(self) -> PackedRows:
        return self._rows[self._pool_rows : self._end]

    def add_online(self, rows: PackedRows) -> None:
        self._rows.packed[self._end : self._end + len(rows)] = rows.packed
        self._prior_heads.forget(self._end, self._end + len(rows))
        self._end += len(rows)

    def mark_success(self) -> None:
        """Of the newest online row."""
        self.successes.append(len(self.online) - 1)

    def drop_online(self) -> None:
        self.online.packed.zero_()
        self._end, self.successes = self._pool_rows, []

    def set_pool(self, rows: PackedRows) -> None:
        self.pool.packed.copy_(rows.packed)
        self._prior_heads.forget(0, self._pool_rows)

    def set_weights(self, weights: Tensor) -> None:
        self.weights = weights
        self._mean_weight = float(weights.mean()) if len(weights) else 0.0

    def row_weights(self, batch_size: int, offline_mass: float) -> Tensor:
        """Each batch row's weight in `mean_online(loss) + mass · mean_offline(w · loss)`.

        Offline rows are drawn in proportion to w and their mean is scaled by mean(w), which has that expectation.
        Dividing by the sum of weights instead would let a few surviving rows carry half of the loss.
        """
        online, offline = self.split(batch_size, offline_mass)
        weights = self._rows.packed.new_full((batch_size,), 1 / online)
        weights[online:] = offline_mass * self._mean_weight / max(offline, 1)
        return weights

    def draw(self, count: int, batch_size: int, offline_mass: float, generator: torch.Generator) -> Tensor:
        """The indices [count, B] of that many batches."""
        online, offline = self.split(batch_size, offline_mass)
        shape = (count, online)
        indices = torch.randint(self._pool_rows, self._end, shape, generator=generator, device=generator.device)
        if offline:
            admitted = torch.multinomial(self.weights, count * offline, replacement=True, generator=generator)
            indices = torch.cat([indices, admitted.view(count, offline)], dim=1)
        return indices

    def batch(self, indices: Tensor, charges: Tensor | None = None) -> PackedRows:
        """A copy. `charges` has a number for each row of the replay, which is added to its reward."""
        batch = PackedRows(self._rows.packed.index_select(0, indices), self._rows.observation_size)
        if charges is not None:
            batch.rewards.add_(charges.index_select(0, indices))
        return batch

    def charged(self, charges: Tensor | None) -> tuple[PackedRows, PackedRows]:
        """The pool and the online rows, with the rewards that `batch` would give them."""
        if charges is None:
            return self.pool, self.online
        rows = self.batch(torch.arange(self._end, device=charges.device), charges)
        return rows[: self._pool_rows], rows[self._pool_rows :]

    def heads_of(self, prior: StackedMLP) -> Tensor:
        """A frozen actor's output at each row, under the indices that `draw` gives."""
        return self._prior_heads.of(prior, self._end)

    def split(self, batch_size: int, offline_mass: float) -> tuple[int, int]:
        """Each source gets rows in proportion to its weight in the loss, so none is spent on a rejected pool."""
        share = offline_mass * self._mean_weight
        offline = min(math.ceil(batch_size * share / (1 + share)), batch_size - 1)
        return batch_size - offline, offline

    def get_state(self) -> dict[str, Any]:
        rows = self._rows.packed[: self._end].to("cpu", copy=True)
        return {"rows": rows, "weights": self.weights.cpu(), "successes": list(self.successes)}

    def set_state(self, state: dict[str, Any]) -> None:
        self._end, self.successes = len(state["rows"]), list(state["successes"])
        self._rows.packed.zero_()[: self._end] = state["rows"]
        self._prior_heads.forget(0, len(self._rows))
        self.set_weights(state["weights"].to(self.weights.device))
