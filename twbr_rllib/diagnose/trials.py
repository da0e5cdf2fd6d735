"""Dividing a log into trials, which the test takes to be independent. Single rows are not."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.records.transitions import Transitions

FEWEST_TRIALS = 5
SHORTEST_TRIAL = 50
FEWEST_ROWS = FEWEST_TRIALS * SHORTEST_TRIAL
_MOST_TRIALS = 40


@dataclass(frozen=True)
class Trials:
    starts: NDArray[np.intp]
    stops: NDArray[np.intp]
    whole_episodes: bool  # False where there were too few, so that they were cut

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def numbers(self) -> NDArray[np.intp]:
        """Each row's trial."""
        return np.arange(len(self)).repeat(self.stops - self.starts)


def trials_of(log: Transitions) -> Trials:
    """One episode each, or a run of short ones."""
    rows, starts = len(log), [0]
    shortest = max(SHORTEST_TRIAL, rows // _MOST_TRIALS)
    for start in log.episode_starts().tolist():
        if start - starts[-1] >= shortest and rows - start >= shortest:
            starts.append(start)
    whole_episodes = len(starts) >= FEWEST_TRIALS
    firsts = np.array(starts) if whole_episodes else np.arange(FEWEST_TRIALS) * rows // FEWEST_TRIALS
    return Trials(firsts, np.append(firsts[1:], rows), whole_episodes)
