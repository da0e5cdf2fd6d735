"""Reading named columns as steps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike, NDArray

from twbr_rllib.data.limits import require_size
from twbr_rllib.data.recording import Recording
from twbr_rllib.data.roles import SPELLINGS, Roles, find_roles, guessed_orders, plain
from twbr_rllib.data.steps import Steps, assemble
from twbr_rllib.errors import InputError
from twbr_rllib.settings.data import ColumnSettings

_MOST_BACKWARD_STEPS = 0.4


class Table(ABC):
    names: Sequence[str]
    restarts: Sequence[int] = ()  # rows at which another recording was appended

    @abstractmethod
    def numbers(self, name: str, dtype: DTypeLike) -> NDArray:
        """A new array of shape [N, width], with NaN where a number is missing."""

    def labels(self, name: str) -> NDArray:
        """A number for each row, the same where the column is, and NaN where it is blank."""
        return self.scalars(name, np.float64)

    def times(self, name: str) -> NDArray[np.float64]:
        return self.scalars(name, np.float64)

    def place(self, row: int) -> str:
        return f"row {row:,}"

    def vectors(self, names: Sequence[str]) -> NDArray[np.float32]:
        parts = [self.numbers(name, np.float32) for name in names]
        require_size(f"`{names[0]}` and its fellows", (len(parts[0]), sum(part.shape[1] for part in parts)))
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def scalars(self, name: str, dtype: DTypeLike) -> NDArray:
        column = self.numbers(name, dtype)
        if column.shape[1] != 1:
            raise InputError(f"`{name}` has {column.shape[1]} numbers a row. It must have one.")
        return column[:, 0]

    def flags(self, name: str) -> NDArray[np.bool_]:
        """A blank is false, since people mark only the rows where something happened."""
        column = self.scalars(name, np.float32)
        wrong = (column != 0) & (column != 1) & ~np.isnan(column)
        if wrong.any():
            row = int(wrong.argmax())
            raise InputError(f"`{name}` is {column[row]:g} in {self.place(row)}. It must be 0 or 1, or true or false.")
        return column == 1


def read_table(table: Table, given: ColumnSettings) -> Recording:
    roles = find_roles(table.names, given)
    times, warnings = _times(table, roles, is_named=given.time is not None)
    warnings += guessed_orders(roles, given)
    steps = _with_episodes(replace(_stored_steps(table, roles), times=times), table, roles)
    # A column that the user chose, such as `fell`, means what it says. One called `done` often does not.
    trusted = bool(given.terminations) and plain(str(given.terminations)) not in SPELLINGS["terminations"]
    recording = assemble(steps, trusts_terminations=trusted)
    is_marked = recording.stores_next or steps.starts is not None or steps.truncations is not None
    columns = {role: roles[role] for role in dict.fromkeys(["observations", "actions", *SPELLINGS]) if role in roles}
    taken = {name for chosen in roles.values() for name in chosen}
    if unread := [name for name in table.names if name and name not in taken]:
        columns["unread"] = unread
    return replace(recording, columns=columns, marks_episodes=is_marked, warnings=(*warnings, *recording.warnings))


def _times(table: Table, roles: Roles, *, is_named: bool) -> tuple[NDArray[np.float64] | None, list[str]]:
    """Times serve only checks, so a column that the user did not ask for stops nothing."""
    try:
        return (table.times(roles["time"][0]) if "time" in roles else None), []
    except InputError as error:
        if is_named:
            raise
        return None, [f"Sample times are not checked. {error}"]


def _stored_steps(table: Table, roles: Roles) -> Steps:
    flags = {role: table.flags(roles[role][0]) for role in ("terminations", "truncations") if role in roles}
    return Steps(
        observations=table.vectors(roles["observations"]),
        actions=table.vectors(roles["actions"]),
        rewards=table.scalars(roles["rewards"][0], np.float32) if "rewards" in roles else None,
        next_observations=table.vectors(roles["next_observations"]) if "next_observations" in roles else None,
        terminations=flags.get("terminations"),
        truncations=flags.get("truncations"),
    )


def _with_episodes(steps: Steps, table: Table, roles: Roles) -> Steps:
    """Marks each row that the file shows, in any way, to begin an episode."""
    count, signs = len(steps.actions), []
    labels = _episode_labels(table, roles)
    if labels is not None:
        if _take_turns(labels) and len(labels) == len(steps.observations):
            steps, labels = by_episode(replace(steps, places=np.arange(count)), labels)
        signs.append(np.append(True, labels[1:] != labels[:-1]))
    elif len(table.restarts):
        signs.append(np.isin(np.arange(count), table.restarts))
    if "starts" in roles:
        signs.append(_start_flags(table, roles["starts"][0], count))
    if "ends" in roles:
        signs.append(np.append(True, table.flags(roles["ends"][0])[:-1]))
    if any(len(sign) != count for sign in signs):
        raise InputError(f"It has {count:,} actions, but its episodes are marked on another number of rows.")
    if steps.times is not None and steps.next_observations is None and len(steps.times) == count:
        signs += _clock_restarts(steps.times, signs, roles["time"][0])
    if labels is None and "counter" in roles:
        signs += _counter_restarts(table, roles["counter"][0], count)
    return replace(steps, starts=np.any(signs, axis=0) if signs else None)


def _episode_labels(table: Table, roles: Roles) -> NDArray | None:
    """Each appended recording numbers its episodes afresh. A single label only names the file."""
    if "episode" not in roles or len(labels := _filled_down(table.labels(roles["episode"][0]))) == 1:
        return None
    if not len(table.restarts):
        return labels
    recordings = np.searchsorted(table.restarts, np.arange(len(labels)), side="right")
    return np.unique(labels, return_inverse=True)[1] + recordings * len(labels)


def by_episode(steps: Steps, labels: NDArray) -> tuple[Steps, NDArray]:
    """Each episode's rows together, in the order of its first row."""
    _, first_rows, episode = np.unique(labels, return_index=True, return_inverse=True)
    order = np.argsort(first_rows[episode], kind="stable")
    return Steps(**{name: one[order] for name, one in vars(steps).items() if one is not None}), labels[order]


def _take_turns(labels: NDArray) -> bool:
    """As when several robots write to one log. A label that returns after a long run is a new episode."""
    runs = labels[np.append(True, labels[1:] != labels[:-1])]
    return len(runs) > len(labels) / 2 and len(np.unique(runs)) < len(runs)


def _filled_down(labels: NDArray) -> NDArray:
    """A spreadsheet may name an episode on its first row only."""
    if not np.isnan(labels).any():
        return labels
    return np.nan_to_num(labels[np.maximum.accumulate(np.where(np.isnan(labels), 0, np.arange(len(labels))))], nan=-1)


def _start_flags(table: Table, name: str, count: int) -> NDArray[np.bool_]:
    """They are stored as a flag for each row, or as a list of row numbers."""
    stored = table.scalars(name, np.float64)
    if len(stored) == count:
        return table.flags(name)
    flags = np.isin(np.arange(count), stored)
    if flags.sum() != len(stored):
        raise InputError(f"`{name}` must hold a flag for each of the {count:,} rows, or distinct row numbers.")
    return flags


def _clock_restarts(times: NDArray, signs: list[NDArray], name: str) -> list[NDArray]:
    """A clock that goes back begins an episode, where nothing else marks them."""
    backward = np.append(False, np.diff(times) < 0) & ~np.any(signs, axis=0)
    if backward.mean() > _MOST_BACKWARD_STEPS:
        raise InputError(f"`{name}` goes back in {backward.sum():,} rows. Sort each episode's rows, oldest first.")
    return [backward] if backward.any() and not signs else []


def _counter_restarts(table: Table, name: str, count: int) -> list[NDArray]:
    """A count of steps that goes back begins an episode, although the clock runs on."""
    try:
        rises = np.diff(table.scalars(name, np.float64))
    except InputError:  # such as the name of a phase
        return []
    is_counter = len(rises) == count - 1 and (rises == 1).sum() > count / 2
    return [np.append(False, rises < 0)] if is_counter and (rises < 0).any() else []
