"""From the steps that a file stores to transitions. No step is ever joined to one of another episode."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.data.blocks import compact, rows_where
from twbr_rllib.data.filler import empty_rows, overrun_rows, unfilled_rows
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

    def __getitem__(self, rows: NDArray) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items() if column is not None})

    @property
    def has_last_observations(self) -> bool:
        return len(self.observations) != len(self.actions)

    def empty_rows(self) -> NDArray[np.bool_]:
        """Those with nothing but zeros and blanks."""
        if self.has_last_observations:
            return np.zeros(len(self.actions), np.bool_)
        return empty_rows(self.observations, self.actions)

    def ends(self) -> NDArray[np.bool_]:
        """The rows that anything marks as an episode's last."""
        starts = np.zeros(len(self.actions), np.bool_) if self.starts is None else self.starts
        flags = [column for column in (self.terminations, self.truncations) if column is not None]
        return np.any([np.append(starts[1:], True), *flags], axis=0)


def join_episodes(episodes: Iterable[tuple[str, Steps]]) -> Steps:
    """Each comes with the name by which a refusal calls it."""
    parts = []
    for name, part in episodes:
        require_lengths(part, f"Its {name}")
        parts.append(part)
    if not parts:
        raise InputError("It holds no episodes. Record the data again.")
    names = [name for name, column in vars(parts[0]).items() if column is not None]
    columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return Steps(**columns, starts=np.concatenate([np.arange(len(part.actions)) == 0 for part in parts]))


def on_last_step(steps: int, flag: Any) -> NDArray[np.bool_]:
    return (np.arange(steps) == steps - 1) & bool(flag)


def assemble(steps: Steps, *, trusts_terminations: bool = False) -> Recording:
    """Without `trusts_terminations`, a file that shows no time-out of its own is open to a time-out repair."""
    require_lengths(steps)
    stored_rows, marks_starts = len(steps.actions), steps.starts is not None
    places = np.arange(stored_rows) if steps.places is None else steps.places
    steps, warnings = _filled(replace(steps, places=places))
    count = len(steps.actions)
    terminations, truncations, starts = (
        np.zeros(count, np.bool_) if flags is None else flags
        for flags in (steps.terminations, steps.truncations, steps.starts)
    )
    ends_silently = np.append(starts[1:], steps.truncations is None or marks_starts) & ~terminations
    timed_out = (truncations & ~terminations).any() or _runs_its_course(ends_silently, terminations | truncations)
    truncations = truncations | ends_silently
    observations, following = _pair_observations(steps, terminations | truncations)
    rewards = np.zeros(count, np.float32) if steps.rewards is None else steps.rewards
    recording = Recording(
        Transitions(observations, steps.actions, rewards, following, terminations, truncations),
        lacks_next=np.zeros(count, np.bool_),
        places=places if steps.places is None else steps.places,
        stored_rows=stored_rows,
        times=steps.times,
        has_rewards=steps.rewards is not None,
        stores_next=steps.next_observations is not None or steps.has_last_observations,
        marks_timeouts=trusts_terminations or bool(timed_out),
        non_steps=stored_rows - count,
        warnings=warnings,
    )
    return _end_episodes(recording, starts)


def require_lengths(steps: Steps, owner: str = "It") -> None:
    count = len(steps.actions)
    for name, column in vars(steps).items():
        may_be_longer = name == "observations" and steps.next_observations is None
        if column is not None and (len(column) < count if may_be_longer else len(column) != count):
            raise InputError(f"{owner} has {count:,} actions but {len(column):,} {name}. Save it again.")
    if steps.next_observations is not None and steps.next_observations.shape != steps.observations.shape:
        raise InputError(
            f"An observation has {steps.observations.shape[1]} numbers, but a next observation has "
            f"{steps.next_observations.shape[1]}. Name both in data.columns."
        )


def _filled(steps: Steps) -> tuple[Steps, tuple[str, ...]]:
    if steps.has_last_observations:
        return steps, ()
    columns = (steps.observations, steps.actions, steps.rewards, steps.next_observations)
    unfilled = unfilled_rows(*columns, ends=steps.ends(), times=steps.times)
    if not unfilled.any():
        return steps, ()
    if unfilled.all():
        raise InputError("It holds only zeros or blanks, as a buffer does before its first step. Record it again.")
    assert steps.places is not None
    warning = (
        f"{some_rows(unfilled, steps.places)} hold only zeros or blanks, as an unfilled buffer does; they are dropped."
    )
    if (resumes := _after(unfilled) & ~unfilled).any():
        steps = replace(steps, starts=resumes if steps.starts is None else resumes | steps.starts)
    return steps[~unfilled], (warning,)


def _runs_its_course(ends_silently: NDArray[np.bool_], flagged: NDArray[np.bool_]) -> bool:
    """Whether a longest episode has no flag. A shorter one was only stopped, and says nothing about time-outs."""
    last_rows = np.flatnonzero(ends_silently | flagged)
    lengths = np.diff(last_rows, prepend=-1)
    longest = last_rows[lengths == lengths.max(initial=0)]
    return bool(ends_silently[longest[longest < len(flagged) - 1]].any())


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
    """A row after an episode's last step is no step, but it may hold that step's next observation."""
    closing = np.zeros_like(starts)
    if not recording.stores_next:
        recording, closing = _close_episodes(recording, starts)
    rows = recording.transitions
    overrun = overrun_rows(rows, starts, closing, stores_next=recording.stores_next)
    if overrun.any():
        recording = replace(recording, overrun=int(overrun.sum())).warned(
            f"{recording.some_rows(overrun)} repeat their episode's termination; they are dropped."
        )
    kept = ~(closing | overrun)
    if not recording.stores_next:
        ends = np.append((rows.terminations | rows.truncations)[:-1], True)
        recording = without_next(recording, ends & np.append(kept[1:], True))
    return keep_rows(recording, kept)


def _close_episodes(recording: Recording, starts: NDArray[np.bool_]) -> tuple[Recording, NDArray[np.bool_]]:
    """Finds the rows that have only an episode's last observation, and moves their flags to the step before."""
    rows = recording.transitions
    blank = ~rows_where(np.isfinite, rows.actions)
    ends = np.append((rows.terminations | rows.truncations)[:-1], True)
    closing = blank & ~starts & _after(~blank) & (ends | (_after(ends) & ~blank[0]))
    closed = np.append(closing[1:], False)
    rows.terminations[closed] |= rows.terminations[closing]
    rows.truncations[closed] = ~rows.terminations[closed]
    if blank[0] and blank[starts].all():
        recording = recording.warned(
            "Each episode's first action is blank. If an action is logged beside the observation that it led to, move "
            "the actions, rewards and flags up one row: they are read as following their own row's observation."
        )
    return recording, closing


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
