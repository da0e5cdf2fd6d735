"""Observations that chance moves, such as a load or a setpoint. A model is not to blame for missing them."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from twbr_rllib.nets.rows import PackedRows

_UNEXPLAINED = 0.8  # the model's misses, over the changes themselves
_SMOOTHNESS = 0.2  # changes that follow one another more closely have a cause, as those of a wrapped angle do
_STILL, _LEAP = 0.1, 0.5  # the median change over their root mean square; a jump over the observation's spread
_NEIGHBOURS = 0.05  # of the rows


@dataclass(frozen=True)
class Disturbances:
    """Those that mostly stand still and sometimes jump are far from normal, so rollouts draw their logged changes."""

    is_random: Tensor  # [O]
    jumping: Tensor  # [J]; which of them jump
    values: Tensor  # [J, N]; as logged, in rising order
    changes: Tensor  # [J, N]; from each of those

    @classmethod
    def find(cls, old: PackedRows | None, new: PackedRows, misses: Tensor) -> Self:
        """`misses` [O] is the standard deviation of a model's errors on the new rows, which are in order."""
        changes = new.next_observations - new.observations
        size, usual = changes.square().mean(dim=0).sqrt(), changes.abs().quantile(0.9, dim=0)
        small = changes.clamp(-usual, usual)
        is_smooth = (small[1:] * small[:-1]).sum(dim=0) > _SMOOTHNESS * small.square().sum(dim=0)
        is_random = (misses > _UNEXPLAINED * size) & (size > 0) & ~is_smooth

        rows = new if old is None else PackedRows(torch.cat([old.packed, new.packed]), new.observation_size)
        leap = changes.pow(4).mean(dim=0).sqrt() / size
        jumps = (changes.abs().median(dim=0).values < _STILL * size) & (leap > _LEAP * rows.observations.std(dim=0))
        jumping = torch.nonzero(is_random & jumps)[:, 0]
        values, order = rows.observations.T[jumping].sort(stable=True)
        return cls(is_random, jumping, values, (rows.next_observations - rows.observations).T[jumping].gather(1, order))

    def leap(self, observations: Tensor, upward: Tensor) -> Tensor:
        """The jumping ones after their largest logged jump. Shapes: [N, O], [N, J] -> [N, J]."""
        changes = torch.where(upward, self.changes.amax(dim=1), self.changes.amin(dim=1))
        return (observations[:, self.jumping] + changes).clamp(self.values[:, 0], self.values[:, -1])

    def draw(self, observations: Tensor, generator: torch.Generator) -> Tensor:
        """The jumping ones a step later, each changed as in a row where it was about as large. [N, O] -> [N, J]."""
        now, rows = observations.T[self.jumping].contiguous(), self.values.shape[1]
        first, last = (torch.searchsorted(self.values, now, right=side) for side in (False, True))
        first, last = (first - _NEIGHBOURS * rows / 2).clamp(min=0), (last + _NEIGHBOURS * rows / 2).clamp(max=rows)
        chosen = first.lerp(last, torch.rand(now.shape, generator=generator)).long().clamp(max=rows - 1)
        return (now + self.changes.gather(1, chosen)).clamp(self.values[:, :1], self.values[:, -1:]).T
