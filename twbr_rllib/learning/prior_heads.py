"""The prior never changes, so its output is computed once for each replay row, and not each time the row is drawn."""

import math

import numpy as np
from torch import Tensor

from twbr_rllib.nets.backprop import Backprop
from twbr_rllib.nets.mlp import StackedMLP

BLOCK_ROWS = 256


class PriorHeads:
    """Whole, aligned blocks are computed, so that the bits do not depend on the order in which rows arrived."""

    def __init__(self, observations: Tensor, action_size: int) -> None:
        """`observations` [N, O] is the replay's own memory, and N is a multiple of `BLOCK_ROWS`."""
        self._observations = observations
        self._heads = observations.new_empty(len(observations), 2 * action_size)
        self._stale = np.ones(len(observations) // BLOCK_ROWS, dtype=bool)
        self._prior: StackedMLP | None = None

    def forget(self, start: int, stop: int) -> None:
        self._stale[start // BLOCK_ROWS : math.ceil(stop / BLOCK_ROWS)] = True

    def of(self, prior: StackedMLP, rows: int) -> Tensor:
        """The prior's head [N, 2A], up to date in the first `rows` rows."""
        if prior is not self._prior:
            self._prior, self._stale[:] = prior, True
        stale = np.flatnonzero(self._stale[: math.ceil(rows / BLOCK_ROWS)])
        if len(stale):
            network = Backprop(prior, BLOCK_ROWS)
            for start in stale * BLOCK_ROWS:
                block = slice(start, start + BLOCK_ROWS)
                self._heads[block] = network.forward(self._observations[block])[0]
            self._stale[stale] = False
        return self._heads
