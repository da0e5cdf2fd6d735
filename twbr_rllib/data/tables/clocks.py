"""A table's sample times, in seconds where they are dates."""

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from twbr_rllib.data.roles import Roles, surely_means_time
from twbr_rllib.data.tables.columns import Table
from twbr_rllib.data.tables.dates import AmbiguousDatesError, from_digits, is_time_of_day, seconds_of
from twbr_rllib.errors import InputError

_OFTEN = 0.1  # of the rows in which the value changes


def read_times(
    table: Table, roles: Roles, count: int, *, is_named: bool
) -> tuple[NDArray[np.float64] | None, Roles, list[str]]:
    """With the roles that are left, and any warning. Where the user named no column, one of words stops nothing."""
    untimed = {role: names for role, names in roles.items() if role not in ("time", "date")}
    [name] = roles.get("time") or roles.get("date") or [""]
    if not name:
        return None, roles, []
    try:
        texts, days = table.texts(name), table.texts(roles["date"][0]) if {"time", "date"} <= roles.keys() else None
        if texts is not None and days is not None and is_time_of_day(texts):
            days = pc.replace_substring_regex(days, " 00:00:00.*", "")  # a spreadsheet's date is one at midnight
            return seconds_of(pc.binary_join_element_wise(pc.fill_null_forward(days), texts, " "), name), roles, []
        times = from_digits(table.times(name), name) if texts is None else seconds_of(texts, name)
    except InputError as error:
        if is_named or isinstance(error, AmbiguousDatesError):
            raise
        return None, untimed, [f"Sample times are not checked. {error}"]
    if not (is_named or (len(times) == count and (surely_means_time(name) or _runs_like_a_clock(times)))):
        return None, untimed, []
    return times, untimed | {"time": [name]}, []


def _runs_like_a_clock(times: NDArray[np.float64]) -> bool:
    """A clock only goes back in a leap. A temperature `t` falls as it rises, and a constant tells no time."""
    changes = np.diff(times)
    changes = changes[np.abs(changes) > 0]
    if not len(changes):
        return False
    small = changes[np.abs(changes) < 1.5 * np.median(np.abs(changes))]
    return min((small > 0).sum(), (small < 0).sum()) <= _OFTEN * len(changes)
