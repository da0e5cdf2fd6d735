"""From the steps that a file stores to transitions. No step is ever joined to one of another episode."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.data.blocks import compact, rows_where
from twbr_rllib.data.limits import require_size
from twbr_rllib.data.recording import Recording, some_rows
from twbr_rllib.errors import InputError
from twbr_rllib.records.transitions import Transitions


@dataclass(frozen=True, eq=False)
class Steps:
    """A file's columns, as stored. Each has a row for each action, but `observations` may add one an episode."""

    observations: NDArray[np.float32]
    actions: NDArray[np.float32]
    rewards: NDArray[np.float32] | None = None
    next_observations: NDArray[np.float32] | None = None
    terminations: NDArray[np.bool_] | None = None
    truncations: NDArray[np.bool_] | None = None
    starts: NDArray[np.bool_] | None = None  # rows that are known to begin an episode
    times: NDArray[np.float64] | None = None
    places: NDArray[np.intp] | None = None  # each one's row in the file, if they were put in another order


def as_vectors(values: Any, name: str, keys: Sequence[str] = ()) -> NDArray[np.float32]:
    """Shape [N, width]. The parts of a dict are joined in the order of `keys`, or else of its names."""
    if isinstance(values, Mapping):
        if unknown := [key for key in keys if key not in values]:
            raise InputError(f"`{name}` has no part `{unknown[0]}`. List them from: {', '.join(sorted(values))}.")
        values = tuple(values[key] for key in keys or sorted(values))
    if isinstance(values, tuple):
        return np.hstack([as_vectors(part, name) for part in values])
    values = values if hasattr(values, "shape") else np.asarray(values)
    require_vectors(name, values.shape)
    return np.require(values, np.float32, ["C", "W"]).reshape(values.shape[0], -1)


def require_vectors(name: str, shape: Sequence[int]) -> None:
    require_size(f"`{name}`", shape)
    if not shape or 0 in shape:
        raise InputError(f"`{name}` has no rows. Record the data again.")
    if sum(length > 1 for length in shape[1:]) > 1:
        raise InputError(
            f"`{name}` has shape {tuple(shape)}, but must have one vector a step. Images are not supported; episodes "
            "must follow one another along the first axis."
        )


def join_episodes(episodes: Iterable[Steps]) -> Steps:
    parts = list(episodes)
    if not parts:
        raise InputError("It holds no episodes. Record the data again.")
    names = [name for name, column in vars(parts[0]).items() if column is not None]
    columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return Steps(**columns, starts=np.concatenate([np.arange(len(part.actions)) == 0 for part in parts]))


def on_last_step(steps: int, flag: Any) -> NDArray[np.bool_]:
    return (np.arange(steps) == steps - 1) & bool(flag)


def assemble(steps: Steps, *, trusts_terminations: bool = False) -> Recording:
    """Without `trusts_terminations`, a file that shows no time-out of its own is open to a time-out repair."""
    count = len(steps.actions)
    _require_lengths(steps)
    terminations, truncations, starts = (
        np.zeros(count, np.bool_) if flags is None else flags
        for flags in (steps.terminations, steps.truncations, steps.starts)
    )
    ends_silently = np.append(starts[1:], steps.truncations is None or steps.starts is not None) & ~terminations
    timed_out = (truncations & ~terminations).any() or _runs_its_course(ends_silently, terminations | truncations)
    marks_timeouts = trusts_terminations or bool(timed_out)
    truncations = truncations | ends_silently
    observations, following = _pair_observations(steps, terminations | truncations)
    rewards = np.zeros(count, np.float32) if steps.rewards is None else steps.rewards
    recording = Recording(
        Transitions(observations, steps.actions, rewards, following, terminations, truncations),
        lacks_next=np.zeros(count, np.bool_),
        places=np.arange(count) if steps.places is None else steps.places,
        stored_rows=count,
        times=steps.times,
        has_rewards=steps.rewards is not None,
        stores_next=steps.next_observations is not None or len(steps.observations) > count,
        marks_timeouts=marks_timeouts,
    )
    return recording if recording.stores_next else _end_episodes(recording, starts)


def _runs_its_course(ends_silently: NDArray[np.bool_], flagged: NDArray[np.bool_]) -> bool:
    """Whether a longest episode has no flag. A shorter one was only stopped, and says nothing about time-outs."""
    last_rows = np.flatnonzero(ends_silently | flagged)
    lengths = np.diff(last_rows, prepend=-1)
    longest = last_rows[lengths == lengths.max(initial=0)]
    return bool(ends_silently[longest[longest < len(flagged) - 1]].any())


def _require_lengths(steps: Steps) -> None:
    for name, column in vars(steps).items():
        may_be_longer = name == "observations" and steps.next_observations is None
        if column is not None and len(column) != len(steps.actions) and not may_be_longer:
            raise InputError(f"It has {len(steps.actions):,} actions but {len(column):,} {name}. Save it again.")
    if steps.next_observations is not None and steps.next_observations.shape != steps.observations.shape:
        raise InputError(
            f"An observation has {steps.observations.shape[1]} numbers, but a next observation has "
            f"{steps.next_observations.shape[1]}. Name both in data.columns."
        )


def _pair_observations(steps: Steps, ends: NDArray[np.bool_]) -> tuple[NDArray, NDArray]:
    stored, count = steps.observations, len(ends)
    if steps.next_observations is not None:
        return stored, steps.next_observations
    if len(stored) == count:
        return stored, np.concatenate([stored[1:], stored[-1:]])
    starts = np.append(True, ends[:-1]) if steps.starts is None else steps.starts
    before_step = np.arange(count) + np.cumsum(np.append(False, starts[1:]))
    if len(stored) != before_step[-1] + 2:
        raise InputError(
            f"It has {count:,} actions, so it needs {count:,} observations, or {before_step[-1] + 2:,} with each "
            f"episode's last, but it has {len(stored):,}. Save it again."
        )
    return stored[before_step], stored[before_step + 1]


def _end_episodes(recording: Recording, starts: NDArray[np.bool_]) -> Recording:
    """Where the next row gives the next observation. An episode may close with a row that has only an observation."""
    rows = recording.transitions
    blank = ~rows_where(np.isfinite, rows.actions)
    ends = np.append((rows.terminations | rows.truncations)[:-1], True)
    closing = blank & ~starts & _after(~blank) & (ends | (_after(ends) & ~blank[0]))
    closed = np.append(closing[1:], False)
    rows.terminations[closed] |= rows.terminations[closing]
    rows.truncations[closed] = ~rows.terminations[closed]
    overrun = rows.terminations & _after(rows.terminations) & ~starts & ~closing
    recording = without_next(recording, ends & ~closed)
    if blank[0] and blank[starts].all():
        recording = recording.warned(
            "Each episode's first action is blank. If an action is logged beside the observation that it led to, move "
            "the actions, rewards and flags up one row: they are read as following their own row's observation."
        )
    if overrun.any():
        recording = recording.warned(f"{some_rows(overrun)} repeat their episode's termination; they are dropped.")
    return keep_rows(recording, ~(closing | overrun))


def without_next(recording: Recording, unknown: NDArray[np.bool_]) -> Recording:
    rows = recording.transitions
    rows.next_observations[unknown] = rows.observations[unknown]
    return replace(recording, lacks_next=recording.lacks_next | unknown)


def keep_rows(recording: Recording, keep: NDArray[np.bool_]) -> Recording:
    if keep.all():
        return recording
    return replace(
        recording,
        transitions=Transitions(**{name: compact(one, keep) for name, one in recording.transitions.columns().items()}),
        lacks_next=recording.lacks_next[keep],
        places=recording.places[keep],
        times=None if recording.times is None else recording.times[keep],
    )


def _after(flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.append(False, flags[:-1])
