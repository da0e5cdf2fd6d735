"""Where two logs can be compared. Away from the old rows, a miss of their model may be its own and no shift."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from twbr_rllib.diagnose.averaging import action_scatter, averaged
from twbr_rllib.diagnose.trials import FEWEST_ROWS, trials_of
from twbr_rllib.nets.rows import spread_of
from twbr_rllib.records.transitions import Transitions

# Distances are in standard deviations of the old observations and actions.
_LEAST_REACH, _CLOSE, _LEAST_SPACING = 1.0, 0.5, 0.15
_WITHIN_REACH = 0.95  # of a log's own rows
_AS_NEAR, _MOST_REMOTE = 1.25, 1.5
_LEAST_TESTED = 0.05  # of the new rows; so few are near the old ones by luck
_MOST_POINTS, _PROBES, _ROWS_A_PASS = 20_000, 1000, 64


@dataclass(frozen=True)
class Cloud:
    """A log's states and actions."""

    points: Tensor  # [N, D]
    trials: Tensor  # [N]

    def __getitem__(self, rows: slice | Tensor) -> Self:
        return type(self)(self.points[rows], self.trials[rows])

    def thinned(self, most: int) -> Self:
        return self[:: -(-len(self.points) // most)]

    def distances(self, others: "Cloud", *, same_log: bool = False) -> Tensor:
        """From each of `others` to the nearest point here. In the same log, that point must be of another trial."""
        lengths, nearest = self.points.square().sum(dim=1), []
        for points, trials in zip(others.points.split(_ROWS_A_PASS), others.trials.split(_ROWS_A_PASS), strict=True):
            squares = torch.addmm(lengths, points, self.points.T, alpha=-2)  # `cdist` would take every pair's root
            if same_log:
                squares.masked_fill_(trials[:, None] == self.trials, torch.inf)
            nearest.append(squares.amin(dim=1) + points.square().sum(dim=1))
        return torch.cat(nearest).clamp(min=0).sqrt()

    def reach(self) -> float:
        """How far another trial of the same policy would stray from these points."""
        own = self.distances(self.thinned(_PROBES), same_log=True)
        return max(float(own.nan_to_num(posinf=0).quantile(_WITHIN_REACH)), _LEAST_REACH)


@dataclass(frozen=True)
class Support:
    old: Cloud
    new: Cloud
    shared: Tensor  # [M]; whether both logs have support at each new row
    testable: Tensor  # [M]; those rows, and the ones at their edge
    remoteness: Tensor  # [M]; 1 where old rows are about as near as other new ones, or else how many times farther

    @classmethod
    def of(cls, offline: Transitions, online: Transitions, span: int) -> Self:
        """Reach alone is not enough: a policy that dwells on one spot repeats the model's error there.

        No row counts as less remote than the usual one, since an old row's being near it is then partly luck.
        """
        points = [_points(rows, span) for rows in (offline, online)]
        centre, scale = points[0].mean(dim=0), spread_of(points[0])
        if span > 1:
            scale[offline.observations.shape[1] :] = spread_of(torch.tensor(offline.actions)).repeat(2)
        old, new = (
            Cloud((one - centre) / scale, torch.tensor(trials_of(rows).numbers))
            for one, rows in zip(points, (offline, online), strict=True)
        )
        known = old.thinned(_MOST_POINTS)
        to_old, to_new = known.distances(new), new.thinned(len(known.points)).distances(new, same_log=True)
        remoteness = to_old / (_AS_NEAR * to_new.clamp(min=_LEAST_SPACING))
        reached = to_old <= known.reach()
        shared, testable = (reached & (remoteness <= most) | (to_old <= _CLOSE) for most in (1, _MOST_REMOTE))
        usual = float(remoteness[reached].median()) if reached.any() else 1.0
        return cls(old, new, shared, testable, remoteness.clamp(min=max(1, usual)))

    @property
    def rows_needed(self) -> int:
        """Testable ones, for a test."""
        return max(FEWEST_ROWS, int(_LEAST_TESTED * len(self.testable)))

    def covered(self) -> NDArray[np.bool_]:
        """The old rows within reach of the shared ones."""
        shared = self.new[self.shared].thinned(4 * _PROBES)
        return (shared.distances(self.old) <= shared.reach()).numpy()


def _points(rows: Transitions, span: int) -> Tensor:
    means, scatter = averaged(rows, span), [action_scatter(rows, span)] if span > 1 else []
    return torch.tensor(np.hstack([means.observations, means.actions, *scatter]), dtype=torch.float32)
