"""Where a table's episodes begin: by labels, lengths, start flags, or a clock or a counter that goes back."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.data.blocks import rows_where
from twbr_rllib.data.roles import Roles, as_typed
from twbr_rllib.data.steps import Steps
from twbr_rllib.data.tables.columns import Table
from twbr_rllib.errors import InputError

Flags = NDArray[np.bool_]

_MOST_BACKWARD_STEPS = 0.4


def with_episodes(steps: Steps, table: Table, roles: Roles) -> tuple[Steps, Roles, list[str]]:
    """Marks each row that the file shows, in any way, to begin an episode. The roles lose the columns of no use."""
    count, signs, roles = len(steps.actions), [], dict(roles)
    labels = _episode_labels(table, roles["episode"][0], count) if "episode" in roles else None
    if labels is None and len(table.restarts):
        signs.append(np.isin(np.arange(count), table.restarts))
    if "starts" in roles:
        signs.append(_start_flags(table, roles["starts"][0], count))
    if "lengths" in roles:
        if (starts := _listed_lengths(table, roles["lengths"][0], steps)) is None:
            del roles["lengths"]
        else:
            signs.append(starts)
    ends = table.flags(roles["ends"][0]) if "ends" in roles else None
    if any(len(column) != count for column in (labels, ends, *signs) if column is not None):
        raise InputError(f"It has {count:,} actions, but its episodes are marked on another number of rows.")
    if labels is not None:
        if take_turns(labels) and not steps.has_last_observations:
            steps, labels = by_episode(replace(steps, places=np.arange(count)), labels)
            signs, ends = [sign[steps.places] for sign in signs], None if ends is None else ends[steps.places]
        signs.append(changes(labels))
    if ends is not None:
        signs.append(np.append(True, ends[:-1]))
    if steps.times is not None and len(steps.times) == count:
        signs += _clock_restarts(steps, signs, roles["time"][0])
    if labels is None and "counter" in roles:
        signs += _counter_restarts(table, roles["counter"][0], count)
    if not signs:
        return steps, roles, []
    steps, warnings = _flags_on_last_rows(replace(steps, starts=np.any(signs, axis=0)))
    return steps, roles, warnings


def changes(labels: NDArray) -> Flags:
    return np.append(True, labels[1:] != labels[:-1])


def by_episode(steps: Steps, labels: NDArray) -> tuple[Steps, NDArray]:
    """Each episode's rows together, in the order of its first row."""
    order = episode_order(labels)
    return steps[order], labels[order]


def episode_order(labels: NDArray) -> NDArray[np.intp]:
    _, first_rows, episode = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(first_rows[episode], kind="stable")


def take_turns(labels: NDArray) -> bool:
    """As when several robots write to one log. A label that returns after a long run is a new episode."""
    runs = labels[changes(labels)]
    return len(runs) > len(labels) / 2 and len(np.unique(runs)) < len(runs)


def filled_down(labels: NDArray) -> NDArray:
    """A spreadsheet may name an episode on its first row only."""
    if not np.isnan(labels).any():
        return labels
    return np.nan_to_num(labels[np.maximum.accumulate(np.where(np.isnan(labels), 0, np.arange(len(labels))))], nan=-1)


def listed_starts(listed: NDArray, count: int) -> Flags | None:
    """From one number for each episode: its length, its first row, or the row after its last."""
    if not (len(listed) and (listed == listed.round()).all()):
        return None
    if listed.min() > 0 and listed.sum() == count:
        return np.isin(np.arange(count), np.cumsum(listed) - listed)
    if len(listed) > 1 and (np.diff(listed) > 0).all() and (listed[-1] == count or 0 == listed[0] < listed[1] - 1):
        return np.isin(np.arange(count), [0, *listed]) if 0 <= listed[0] < listed[-1] <= count else None
    return None


def counts_steps(values: NDArray) -> bool:
    rises = np.diff(values)
    return bool((rises == 1).sum() > len(values) / 2 and (rises < 0).any())


def _episode_labels(table: Table, name: str, count: int) -> NDArray | None:
    """Each appended recording numbers its episodes afresh. A single label only names the file."""
    values, is_numeric = table.numbers_or_labels(name)
    if is_numeric and len(values) < count and (starts := listed_starts(values, count)) is not None:
        return np.cumsum(starts)
    if is_numeric and _flags_first_rows(values):
        return np.cumsum(values == 1)
    if len(labels := filled_down(table.labels(name))) == 1:
        return None
    if not len(table.restarts):
        return labels
    recordings = np.searchsorted(table.restarts, np.arange(len(labels)), side="right")
    return np.unique(labels, return_inverse=True)[1] + recordings * len(labels)


def _flags_first_rows(values: NDArray) -> bool:
    """Two labels would each stand on a run of rows, or take turns."""
    flags = values == 1
    is_rare = 0 < flags.sum() < 0.4 * len(flags) and not (flags[1:] & flags[:-1]).any()
    return bool(is_rare and not np.nan_to_num(values[~flags]).any() and (flags.sum() > 1 or (values == 0).sum() > 1))


def _listed_lengths(table: Table, name: str, steps: Steps) -> Flags | None:
    """None for a column that has a number on every row, such as the length of a rope."""
    if not table.may_be_mark(name):
        return None
    (listed, is_numeric), count = table.numbers_or_labels(name), len(steps.actions)
    if not is_numeric or (len(listed) == count and (listed != 1).any()):
        return None
    listed = listed[listed != 0]
    if 0 < (rest := count - listed.sum()) < count and steps.empty_rows()[-int(rest) :].all():  # an unfilled buffer
        listed = np.append(listed, rest)
    if (starts := listed_starts(listed, count)) is None:
        raise InputError(
            f"`{name}` adds up to {listed.sum():,.0f} steps, but there are {count:,} actions. Mend it, or leave it out "
            f"with {as_typed('ignore', name)}."
        )
    return starts


def _start_flags(table: Table, name: str, count: int) -> Flags:
    """They are stored as a flag for each row, or as a list of row numbers."""
    stored = table.scalars(name, np.float64)
    if len(stored) == count:
        return table.flags(name)
    flags = np.isin(np.arange(count), stored)
    if flags.sum() != len(stored):
        raise InputError(f"`{name}` must hold a flag for each of the {count:,} rows, or distinct row numbers.")
    return flags


def _clock_restarts(steps: Steps, signs: list[Flags], name: str) -> list[Flags]:
    """A clock that goes back begins an episode, where nothing else marks them. Whole transitions may be shuffled."""
    assert steps.times is not None
    backward = np.append(False, np.diff(steps.times) < 0) & ~np.any(signs, axis=0)
    if backward.mean() <= _MOST_BACKWARD_STEPS:
        return [backward] if backward.any() and not signs else []
    if steps.next_observations is None:
        raise InputError(
            f"`{name}` goes back in {backward.sum():,} rows. Sort each episode's rows, oldest first. If it is no time, "
            f"add {as_typed('ignore', name)}."
        )
    return []


def _counter_restarts(table: Table, name: str, count: int) -> list[Flags]:
    """A count of steps that goes back begins an episode, although the clock runs on."""
    values, is_numeric = table.numbers_or_labels(name)
    return (
        [np.append(False, np.diff(values) < 0)] if is_numeric and len(values) == count and counts_steps(values) else []
    )


def _flags_on_last_rows(steps: Steps) -> tuple[Steps, list[str]]:
    """Where all end flags stand one row from the end of an episode that something else marks."""
    flags = {name: one for name in ("terminations", "truncations") if (one := getattr(steps, name)) is not None}
    if steps.starts is None or any(len(one) != len(steps.starts) for one in flags.values()):
        return steps, []
    first, last = np.append(False, steps.starts[1:]), np.append(steps.starts[1:], True)
    flagged = np.any([np.zeros_like(first), *flags.values()], axis=0)
    flagged[-1] = False  # writers flag the file's last row, wherever the others stand
    if not flagged.any() or (flagged & last).any():
        return steps, []
    is_closing = ~rows_where(np.isfinite, steps.actions[np.flatnonzero(flagged) + 1])
    if first[flagged].all():
        shift, side = -1, "after"
    elif np.roll(last, -1)[flagged].all() and not is_closing.any():
        shift, side = 1, "before"
    else:
        return steps, []
    moved = {name: np.roll(one & flagged, shift) | (one & ~flagged) for name, one in flags.items()}
    warning = f"{flagged.sum():,} end flags stand one row {side} the last row of their episode; they are moved to it."
    return replace(steps, **moved), [warning]
