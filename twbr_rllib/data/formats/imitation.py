"""Trajectories that the `imitation` library saved as npz."""

from pathlib import Path
from zipfile import ZipFile

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import DTypeLike, NDArray

from twbr_rllib.data.recording import Recording
from twbr_rllib.errors import InputError
from twbr_rllib.records.transitions import Transitions

NAME = "`imitation` npz, with obs, acts, rews, indices and terminal"


def recognises(path: Path, start: bytes) -> bool:
    if not start.startswith(b"PK"):
        return False
    with ZipFile(path) as archive:
        return {"obs.npy", "acts.npy", "indices.npy"} <= set(archive.namelist())


def read(path: Path) -> Recording:
    """`indices` splits the actions into episodes, and `obs` has one more row than they do in each."""
    with np.load(path, allow_pickle=False) as file:
        observations, actions, rewards = (_numbers(file, key, np.float32, path) for key in ("obs", "acts", "rews"))
        splits, terminal = _numbers(file, "indices", np.intp, path), _numbers(file, "terminal", np.bool_, path)
    lengths = np.diff(splits.ravel(), prepend=0, append=len(actions))
    expected = (len(actions) + len(lengths), len(actions), len(lengths))
    if lengths.min() < 1:
        raise InputError(f"{path} has an episode with no steps: `indices` must rise, from above 0 to below `acts`.")
    if (len(observations), rewards.size, terminal.size) != expected:
        raise InputError(
            f"{path} has {len(actions)} actions in {len(lengths)} episodes, so obs, rews and terminal need {expected} "
            f"rows, but have {len(observations), rewards.size, terminal.size}. Save the trajectories again."
        )
    episode = np.repeat(np.arange(len(lengths)), lengths)
    before_step = np.arange(len(actions)) + episode
    is_last = np.diff(episode, append=-1) != 0
    terminations = is_last & terminal.ravel()[episode]
    observations = observations.reshape(len(observations), -1)
    rows = Transitions(
        observations=observations[before_step],
        actions=actions.reshape(len(actions), -1),
        rewards=rewards.ravel(),
        next_observations=observations[before_step + 1],
        terminations=terminations,
        truncations=is_last & ~terminations,
    )
    return Recording(rows, marks_timeouts=False)


def _numbers(file: NpzFile, key: str, dtype: DTypeLike, path: Path) -> NDArray:
    if key not in file:
        raise InputError(f"{path} has no `{key}`. Save trajectories with rewards (imitation's TrajectoryWithRew).")
    try:
        return np.atleast_1d(file[key].astype(dtype, copy=False))
    except ValueError as error:
        raise InputError(
            f"`{key}` in {path} is not an array of numbers. Pickled objects are not read, since unpickling runs code. "
            "Save it as a plain array."
        ) from error
