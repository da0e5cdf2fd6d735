"""Rows of experience, stored column by column."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Transitions:
    """N steps, in the system's own units. Episodes follow one another, and each ends on a flagged row."""

    observations: NDArray[np.float32]  # [N, O]
    actions: NDArray[np.float32]  # [N, A]
    rewards: NDArray[np.float32]  # [N]
    next_observations: NDArray[np.float32]  # [N, O]
    terminations: NDArray[np.bool_]  # [N]; the task ended, so no value follows
    truncations: NDArray[np.bool_]  # [N]; the recording ended, and the task would have gone on
    simulator_states: NDArray[np.float64] | None = None  # [N, S] before each step, to replay it in another simulator
    # Where a residual policy played:
    commands: NDArray[np.float32] | None = None  # [N, A]; the prior's
    corrections: NDArray[np.float32] | None = None  # [N, A]; what was proposed on top, before the limits and the shield
    takeovers: NDArray[np.bool_] | None = None  # [N]; the shield gave the step to the prior

    def __len__(self) -> int:
        return len(self.rewards)

    def __getitem__(self, rows: slice | NDArray[np.integer] | NDArray[np.bool_]) -> Self:
        return type(self)(**{name: column[rows] for name, column in self.columns().items()})

    def columns(self) -> dict[str, NDArray]:
        return {name: column for name, column in vars(self).items() if column is not None}

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The parts in order, with the columns that all of them have."""
        columns = [part.columns() for part in parts]
        shared = [name for name in columns[0] if all(name in other for other in columns)]
        return cls(**{name: np.concatenate([part[name] for part in columns]) for name in shared})

    def episode_starts(self) -> NDArray[np.intp]:
        """The first row of each episode."""
        ends = self.terminations | self.truncations
        return np.flatnonzero(np.concatenate([[True], ends[:-1]]))

    def episode_returns(self) -> NDArray[np.float64]:
        return np.add.reduceat(self.rewards, self.episode_starts(), dtype=np.float64)

    def content_hash(self) -> str:
        """Names what a learner sees, so the same rows hash alike in any file format."""
        digest = hashlib.sha256()
        for name, column in self.columns().items():
            if name != "simulator_states":
                digest.update(f"{name}{column.shape}".encode())
                digest.update(np.ascontiguousarray(column).data)
        return digest.hexdigest()[:16]
