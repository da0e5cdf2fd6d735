"""The episodes that one run played within its budget, whoever played them."""

import numpy as np
import pandas as pd

from twbr_analysis.cells import Cell
from twbr_analysis.curves import STRETCHES, Curve
from twbr_analysis.results import read_episodes
from twbr_rllib.records.episodes import Purpose


def played_episodes(cell: Cell, seed: int) -> pd.DataFrame:
    """The whole ones. A failure is charged, or one that ended the costs early would look like the best episode."""
    episodes = read_episodes(cell.runs["folder"].loc[seed], cell.runs["run_id"].loc[seed])
    whole = episodes[~episodes["cut_short"].astype(bool) & (episodes["purpose"] != Purpose.AUDIT)]
    return whole.assign(episode_return=np.fmin(whole["episode_return"], whole["counted_return"]))


def played_curve(episodes: pd.DataFrame, budget: int) -> Curve:
    """The mean return of the episodes that ended in each stretch of the budget, at that stretch's end."""
    ends = np.linspace(0, budget, STRETCHES + 1)
    stretches, which = np.unique(np.searchsorted(ends[:-1], episodes["steps"]), return_inverse=True)
    return Curve(ends[stretches], np.bincount(which, episodes["episode_return"]) / np.bincount(which))
