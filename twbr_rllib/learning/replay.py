"""The replay buffer: online rows, a pool of weighted offline rows, and the penalty on rows that ended in failure."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from twbr_rllib.mismatch.endings import endings_are_failures, failed_like_nearest, failure_value
from twbr_rllib.nets.backprop import Backprop
from twbr_rllib.nets.networks import StackedMLP
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.records.messages import System
from twbr_rllib.records.transitions import Transitions

_BLOCK_ROWS = 256


class ReplayBuffer:
    """One tensor holds the pool, then the online rows, and last the imagined ones, so a batch is a single gather.

    A batch holds online rows, then imagined ones, and last the pool's.
    """

    def __init__(
        self, system: System, *, pool_rows: int, online_rows: int, imagined_rows: int = 0, device: torch.device
    ) -> None:
        width = 2 * system.observation_size + system.action_size + 2
        real, imagined = (_BLOCK_ROWS * math.ceil(n / _BLOCK_ROWS) for n in (pool_rows + online_rows, imagined_rows))
        self._rows = PackedRows(torch.zeros(real + imagined, width, device=device), system.observation_size)
        self._prior_heads = PriorHeads(self._rows.observations, system.action_size)
        self._pool_rows = self._end = pool_rows
        self._imagined, self._imagined_mass = slice(real, real), 0.0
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

    def set_imagined(self, rows: PackedRows, mass: float) -> None:
        """Their mean loss counts `mass` times. Their rewards include any charge, and `get_state` leaves them out."""
        start = self._imagined.start
        self._imagined, self._imagined_mass = slice(start, start + len(rows)), mass if len(rows) else 0.0
        self._rows.packed[start:].zero_()[: len(rows)] = rows.packed
        self._prior_heads.forget(start, len(self._rows))

    def set_weights(self, weights: Tensor) -> None:
        self.weights = weights
        self._mean_weight = float(weights.mean()) if len(weights) else 0.0

    def row_weights(self, batch_size: int, offline_mass: float) -> Tensor:
        """Each batch row's weight in `mean_online(loss) + mass · mean_offline(w · loss)`.

        Offline rows are drawn in proportion to w and their mean is scaled by mean(w), which has that expectation.
        Dividing by the sum of weights instead would let a few surviving rows carry half of the loss.
        """
        online, offline = self.split(batch_size, offline_mass)
        weights = self._rows.packed.new_full((batch_size,), (1 + self._imagined_mass) / online)
        weights[online:] = offline_mass * self._mean_weight / max(offline, 1)
        return weights

    def draw(self, count: int, batch_size: int, offline_mass: float, generator: torch.Generator) -> Tensor:
        """The indices [count, B] of that many batches."""
        online, offline = self.split(batch_size, offline_mass)
        imagined = min(round(online * self._imagined_mass / (1 + self._imagined_mass)), online - 1)
        sources = (slice(self._pool_rows, self._end), online - imagined), (self._imagined, imagined)
        draw = partial(torch.randint, generator=generator, device=generator.device)
        indices = torch.cat([draw(rows.start, rows.stop, (count, size)) for rows, size in sources if size], dim=1)
        if offline:
            admitted = torch.multinomial(self.weights, count * offline, replacement=True, generator=generator)
            indices = torch.cat([indices, admitted.view(count, offline)], dim=1)
        return indices

    def batch(self, indices: Tensor, charges: Tensor | None = None) -> PackedRows:
        """A copy. `charges` has a number for each real row, which is added to its reward."""
        batch = PackedRows(self._rows.packed.index_select(0, indices), self._rows.observation_size)
        if charges is not None:
            batch.rewards.add_(functional.pad(charges, (0, len(self._rows) - len(charges))).index_select(0, indices))
        return batch

    def charged(self, charges: Tensor | None) -> tuple[PackedRows, PackedRows]:
        """The pool and the online rows, with the rewards that `batch` would give them."""
        if charges is None:
            return self.pool, self.online
        rows = self.batch(torch.arange(self._end, device=charges.device), charges)
        return rows[: self._pool_rows], rows[self._pool_rows :]

    def heads_of(self, prior: StackedMLP) -> Tensor:
        """A frozen actor's output at each row, under the indices that `draw` gives."""
        return self._prior_heads.of(prior, slice(0, self._end), self._imagined)

    def split(self, batch_size: int, offline_mass: float) -> tuple[int, int]:
        """A batch's numbers of other and of offline rows, in proportion to their total weights in the loss."""
        share = offline_mass * self._mean_weight / (1 + self._imagined_mass)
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
        rows, _, failed = self._known()
        rows = np.concatenate([self._failed_among(pool), len(pool) + rows[failed]])
        if not len(rows):
            return None
        charges = online.packed.new_zeros(len(pool) + len(online))
        charges[torch.from_numpy(rows)] = self._charge(failure_reward)
        return charges

    def charge_in_place(self, imagined: PackedRows, failure_reward: float) -> None:
        if failure_reward:
            imagined.rewards[torch.from_numpy(self._failed_among(imagined))] += self._charge(failure_reward)

    def _charge(self, failure_reward: float) -> float:
        return self._discount * failure_value(failure_reward, discount=self._discount)

    def _known(self) -> tuple[NDArray[np.int64], NDArray[np.float32], NDArray[np.bool_]]:
        """The online endings' rows and states, and which of them were failures."""
        rows, states = _endings(self._replay.online)
        return rows, states, ~np.isin(rows, self._replay.successes)

    def _failed_among(self, unmarked: PackedRows) -> NDArray[np.int64]:
        (rows, states), (_, known, failed) = _endings(unmarked), self._known()
        return rows[failed_like_nearest(states, known, failed, otherwise=self._offline_guess)]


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

    def of(self, prior: StackedMLP, *parts: slice) -> Tensor:
        """The prior's head [N, 2A], up to date in those rows."""
        if prior is not self._prior:
            self._prior, self._stale[:] = prior, True
        blocks = np.concatenate([np.arange(one.start // _BLOCK_ROWS, -(-one.stop // _BLOCK_ROWS)) for one in parts])
        stale = blocks[self._stale[blocks]]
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
