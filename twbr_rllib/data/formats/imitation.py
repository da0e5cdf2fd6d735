"""Trajectories that the `imitation` library saved as npz."""

from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from twbr_rllib.data.recording import Recording
from twbr_rllib.data.steps import Steps, assemble
from twbr_rllib.data.tables.arrays import NpzTable, npz_names
from twbr_rllib.errors import InputError
from twbr_rllib.settings.data import DataSettings

NAME = "imitation npz"


def recognises(path: Path, start: bytes) -> bool:
    return {"obs", "acts", "indices", "terminal"} <= npz_names(path, start)


def read(path: Path, settings: DataSettings) -> Recording:
    """`indices` splits the actions into episodes, and `obs` has one more row than they do in each."""
    with ZipFile(path) as archive:
        table = NpzTable(archive, allow_pickle=settings.allow_pickle)
        observations, actions = table.numbers("obs", np.float32), table.numbers("acts", np.float32)
        rewards = table.scalars("rews", np.float32) if "rews" in table.names else None
        splits, terminal = table.stored("indices").astype(np.intp).ravel(), table.flags("terminal")
    lengths = np.diff(splits, prepend=0, append=len(actions))
    if lengths.min() < 1:
        raise InputError("It has an episode with no steps: `indices` must rise, from above 0 to below `acts`.")
    expected = (len(actions) + len(lengths), len(lengths))
    if (len(observations), len(terminal)) != expected:
        raise InputError(
            f"It has {len(actions)} actions in {len(lengths)} episodes, so obs and terminal need {expected} rows, but "
            f"have {len(observations), len(terminal)}. Save the trajectories again."
        )
    episode = np.repeat(np.arange(len(lengths)), lengths)
    terminations = (np.diff(episode, append=-1) != 0) & terminal[episode]
    steps = Steps(observations, actions, rewards, terminations=terminations, starts=np.diff(episode, prepend=-1) != 0)
    columns = {"observations": ["obs"], "actions": ["acts"], "rewards": ["rews"], "terminations": ["terminal"]}
    columns = {role: names for role, names in columns.items() if names[0] in table.names} | {"starts": ["indices"]}
    return replace(assemble(steps), columns=columns, marks_timeouts=False)
