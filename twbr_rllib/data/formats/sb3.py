"""A Stable-Baselines3 replay buffer, as `save_replay_buffer` pickles it."""

import pickle
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.data.limits import require_pickles
from twbr_rllib.data.recording import DISCRETE_ACTIONS, Recording
from twbr_rllib.data.steps import Steps, assemble
from twbr_rllib.data.vectors import as_vectors, part_sizes, with_parts
from twbr_rllib.errors import InputError
from twbr_rllib.settings.data import DataSettings

NAME = "Stable-Baselines3 replay buffer"
_FIELDS = {"observations", "actions", "rewards", "dones", "pos", "full", "action_space"}


class _Attributes:
    """Takes the place of a pickled object, of which only the attributes are wanted."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state if isinstance(state, dict) else {})


class _ArrayUnpickler(pickle.Unpickler):
    """So that neither Stable-Baselines3 nor the `gym` of the buffer's day need be installed."""

    def find_class(self, module: str, name: str) -> Any:
        is_needed = module.partition(".")[0] in ("numpy", "builtins", "collections", "copyreg", "_codecs")
        return super().find_class(module, name) if is_needed and "random" not in module else _Attributes


def recognises(path: Path, start: bytes) -> bool:
    return start[:1] == pickle.PROTO and start[1:2] in (b"\2", b"\3", b"\4", b"\5")


def read(path: Path, settings: DataSettings) -> Recording:
    require_pickles(settings.allow_pickle, "It")
    with path.open("rb") as file:
        buffer = _ArrayUnpickler(file).load()
    if not set(getattr(buffer, "__dict__", ())) >= _FIELDS:
        raise InputError("It is a pickle, but not of a Stable-Baselines3 replay buffer. Save its arrays as npz.")
    if not hasattr(buffer.action_space, "low"):
        raise InputError(DISCRETE_ACTIONS)
    rows, given = _oldest_first(buffer), settings.columns
    order = list(getattr(getattr(buffer, "observation_space", None), "spaces", ()))
    keys = part_sizes(_stored(buffer, "observations", rows[:1]), "observations", given, order)
    dones = _column(buffer, "dones", rows).ravel() != 0
    timeouts = _column(buffer, "timeouts", rows).ravel() != 0 if hasattr(buffer, "timeouts") else np.zeros_like(dones)
    following = None if _saves_memory(buffer) else _column(buffer, "next_observations", rows, keys)
    steps = Steps(
        observations=_column(buffer, "observations", rows, keys),
        actions=_column(buffer, "actions", rows),
        rewards=_column(buffer, "rewards", rows).ravel(),
        next_observations=following,
        terminations=dones & ~timeouts,
        truncations=dones & timeouts,
        starts=np.arange(len(dones)) % len(rows) == 0,
    )
    recording = assemble(steps, trusts_terminations=bool(timeouts.any()))
    roles = {"observations": "observations", "actions": "actions", "next_observations": "next_observations"}
    roles |= {"rewards": "rewards", "terminations": "dones", "truncations": "timeouts"}
    columns = {role: [name] for role, name in roles.items() if getattr(buffer, name, None) is not None}
    recording = with_parts(recording, keys, is_ordered=bool(given.observations or order), **columns)
    return recording if settings.normalised_actions is not None else _in_system_units(recording, buffer.action_space)


def _saves_memory(buffer: Any) -> bool:
    """Such a buffer keeps no next observations, and a reset writes over each episode's last."""
    return getattr(buffer, "next_observations", None) is None


def _oldest_first(buffer: Any) -> NDArray[np.intp]:
    if not (buffer.full or buffer.pos):
        raise InputError("The replay buffer is empty. Save it after some steps.")
    if not buffer.full:
        return np.arange(buffer.pos)
    rows = np.roll(np.arange(len(buffer.actions)), -buffer.pos)
    return rows[1:] if _saves_memory(buffer) else rows  # the oldest holds the newest's next observation


def _column(buffer: Any, name: str, rows: NDArray[np.intp], keys: Iterable[str] = ()) -> NDArray[np.float32]:
    return as_vectors(_stored(buffer, name, rows), name, keys)


def _stored(buffer: Any, name: str, rows: NDArray[np.intp]) -> Any:
    """From [step, environment, ...] to each environment's steps in turn."""

    def in_turn(array: NDArray) -> NDArray:
        return array.swapaxes(0, 1)[:, rows].reshape(-1, *array.shape[2:])

    stored = getattr(buffer, name)
    return {key: in_turn(part) for key, part in stored.items()} if isinstance(stored, Mapping) else in_turn(stored)


def _in_system_units(recording: Recording, space: Any) -> Recording:
    """The algorithms store actions from -1 to 1. One beyond that shows a buffer that was filled by hand."""
    actions, low, high = recording.transitions.actions, space.low.ravel(), space.high.ravel()
    if ((low == -1).all() and (high == 1).all()) or (np.abs(actions) > 1 + 1e-6).any():
        return recording
    return recording.warned(
        "Stable-Baselines3 stores actions from -1 to 1; they are scaled back to the buffer's action space. If you "
        "filled the buffer with unscaled ones, set `data.normalised_actions: false`.",
        actions=((high + low) / 2 + actions * (high - low) / 2).astype(np.float32),
    )
