"""A log that is already in memory, read with the column roles and the repairs of a file."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twbr_rllib.data.reading import Reading, reading_of, repaired
from twbr_rllib.data.recording import Target
from twbr_rllib.data.tables.frame import FrameTable
from twbr_rllib.data.tables.table import read_table
from twbr_rllib.errors import InputError
from twbr_rllib.settings.data import ColumnSettings, DataSettings
from twbr_rllib.settings.schema import validated

_NAME = "DataFrame"


def read_frame(
    frame: pd.DataFrame,
    target: Target | None = None,
    *,
    columns: ColumnSettings | Mapping[str, Any] | None = None,
    reward: str | None = None,
    normalised_actions: bool | None = None,
    needs_rewards: bool = True,
) -> Reading:
    """What `read_files` gives for the same table saved as CSV. `frame` is not changed.

    The keywords are the keys under `data`. `reading.target_of` makes a `target` from settings, and
    `reading.target_of_env` from an environment.
    """
    keys = {"columns": columns or {}, "reward": reward, "normalised_actions": normalised_actions}
    settings = validated(DataSettings, {"paths": _NAME, **keys})
    try:
        with np.errstate(over="ignore", invalid="ignore"):  # a repair reports NaNs and infinities
            recording = read_table(FrameTable(frame), settings.columns)
    except InputError as error:
        raise InputError(f"{_NAME}: {error}") from error
    recording = replace(recording, format=_NAME, marks_episodes=True)
    return reading_of([repaired(Path(_NAME), recording, settings, target, needs_rewards=needs_rewards)])
