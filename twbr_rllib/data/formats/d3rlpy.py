"""Episodes that d3rlpy 2 dumped to HDF5. They lack their last observation, for which d3rlpy itself uses zeros."""

import itertools
from dataclasses import replace
from pathlib import Path

import h5py

from twbr_rllib.data.limits import require_size
from twbr_rllib.data.recording import Recording
from twbr_rllib.data.steps import Steps, assemble, join_episodes, on_last_step
from twbr_rllib.data.tables.arrays import hdf5_has
from twbr_rllib.data.vectors import as_vectors
from twbr_rllib.settings.data import DataSettings

NAME = "d3rlpy"


def recognises(path: Path, start: bytes) -> bool:
    return hdf5_has(path, start, "num_episodes") and hdf5_has(path, start, "columns")


def read(path: Path, settings: DataSettings) -> Recording:
    with h5py.File(path, "r") as file:
        numbers = range(int(file["num_episodes"][()]))
        require_size("It", (sum(len(file[f"rewards_{number}"]) for number in numbers),))
        steps = join_episodes((f"episode {number}", _episode(file, number)) for number in numbers)
    columns = {role: [f"{role}_*"] for role in ("observations", "actions", "rewards")}
    return replace(assemble(steps), columns=columns | {"terminations": ["terminated_*"]})


def _episode(file: h5py.File, number: int) -> Steps:
    name = f"observations_{number}"
    tuple_parts = itertools.takewhile(file.__contains__, (f"{name}_{part}" for part in itertools.count()))
    rewards = as_vectors(file[f"rewards_{number}"], "rewards").ravel()
    return Steps(
        observations=as_vectors(tuple(file[part] for part in tuple_parts) or file[name], "observations"),
        actions=as_vectors(file[f"actions_{number}"], "actions"),
        rewards=rewards,
        terminations=on_last_step(len(rewards), file[f"terminated_{number}"][()]),
    )
