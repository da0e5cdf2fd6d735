"""The replay buffer: online rows, a pool of weighted offline rows, and the penalty on rows that ended in failure."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from twbr_rllib.mismatch.endings import endings_are_failures, failed_like_nearest, failure_value
from twbr_rllib.nets.backprop import Backprop
from twbr_rllib.nets.networks import StackedMLP
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.records.messages import System
from twbr_rllib.records.transitions import Transitions

_BLOCK_ROWS = 256


class ReplayBuffer:
    """The pool comes first in the tensor and the online rows follow, so a batch is a single gather."""

    def __init__(self, system: System, *, pool_rows: int, online_rows: int, device: torch.device) -> None:
        width = 2 * system.observation_size + system.action_size + 2
        capacity = _BLOCK_ROWS * math.ceil((pool_rows + online_rows) / _BLOCK_ROWS)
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
        """Record that the newest online row ended its episode without a failure."""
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
        """A batch's numbers of online and offline rows, in proportion to their total weights in the loss."""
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


class Failures:
    """Charges a penalty for each failure, so that ending an episode never looks like a way to stop its costs.

    The charges are not written into the rows, since the estimator must see the rewards as they were recorded.
    """

    def __init__(self, replay: ReplayBuffer, offline: Transitions, discount: float) -> None:
        self._replay, self._discount = replay, discount
        self._offline_guess = endings_are_failures(offline)

    def charges(self, failure_reward: float) -> Tensor | None:
        """The unscaled amount to add to each row's Bellman target, indexed as in `ReplayBuffer.draw`, or None."""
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


class PriorHeads:
    """Caches the frozen prior's output for each replay row, so that it is not computed each time the row is drawn.

    Whole, aligned blocks are computed, so that the bits do not depend on the order in which rows arrived.
    """

    def __init__(self, observations: Tensor, action_size: int) -> None:
        """`observations` [N, O] is the replay's own memory, and N is a multiple of `_BLOCK_ROWS`."""
        self._observations = observations
        self._heads = observations.new_empty(len(observations), 2 * action_size)
        self._stale = np.ones(len(observations) // _BLOCK_ROWS, dtype=bool)
        self._prior: StackedMLP | None = None

    def forget(self, start: int, stop: int) -> None:
        self._stale[start // _BLOCK_ROWS : math.ceil(stop / _BLOCK_ROWS)] = True

    def of(self, prior: StackedMLP, rows: int) -> Tensor:
        """The prior's head [N, 2A], up to date in the first `rows` rows."""
        if prior is not self._prior:
            self._prior, self._stale[:] = prior, True
        stale = np.flatnonzero(self._stale[: math.ceil(rows / _BLOCK_ROWS)])
        if len(stale):
            network = Backprop(prior, _BLOCK_ROWS)
            for start in stale * _BLOCK_ROWS:
                block = slice(start, start + _BLOCK_ROWS)
                self._heads[block] = network.forward(self._observations[block])[0]
            self._stale[stale] = False
        return self._heads


def draw_indices(total: int, rows: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """A uniform sample without replacement, in order."""
    return np.sort(rng.choice(total, min(rows, total), replace=False))


def draw_pool(offline: Transitions, rows: int, rng: np.random.Generator) -> Transitions:
    """Only the sample's pages of a memory-mapped dataset are touched."""
    return offline[draw_indices(len(offline), rows, rng)]


def episodes_of(rows: NDArray[np.intp], starts: NDArray[np.intp]) -> Tensor:
    """The number of each row's episode, given the first row of every episode."""
    return torch.from_numpy(np.searchsorted(starts, rows, side="right") - 1)
