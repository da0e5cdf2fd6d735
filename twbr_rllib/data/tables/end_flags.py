"""The flags that say how an episode ended, whether they mark the end or its absence."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.data.jumps import Jumps
from twbr_rllib.data.roles import Roles, as_typed, is_spelt_as, plain
from twbr_rllib.data.steps import Steps
from twbr_rllib.data.tables.columns import Table
from twbr_rllib.errors import InputError

Flags = NDArray[np.bool_]

_ANY_END = ("done", "dones", "donesfloat", "nextdone")
_LEAST_DISCOUNT = 0.5


@dataclass(frozen=True, eq=False)
class EndFlags:
    terminations: Flags | None
    truncations: Flags | None
    roles: Roles  # as the columns' values have settled them
    tells_kinds: bool  # False where nothing says which of the ends are terminal
    is_trusted: bool = False  # a column that the user chose, such as `fell`, means what it says
    warnings: tuple[str, ...] = ()


def read_end_flags(table: Table, roles: Roles, steps: Steps, *, is_named: bool) -> EndFlags:
    truncations = table.flags(roles["truncations"][0]) if "truncations" in roles else None
    [name], [mask] = roles.get("terminations", [""]), roles.get("continues", [""])
    roles = {role: names for role, names in roles.items() if role != "continues"}
    if name and is_spelt_as("continues", name) and _stops(table, name, steps) is not None:
        name, mask = "", name
    # Beside `masks`, a column `terminals` marks every end, as `dones` does.
    says_terminal = bool(name) and (is_named or truncations is not None or plain(name).startswith("terminat"))
    stops = _stops(table, mask, steps) if mask and not says_terminal else None
    # A `mask` with no zero may only say that every row is valid.
    if stops is not None and (stops.any() or not name or plain(mask) != "mask"):
        return _from_mask(table, roles, name, mask, stops, truncations)
    if not name:
        return EndFlags(None, truncations, roles, tells_kinds=False)
    flags, is_trusted = table.flags(name), is_named and not is_spelt_as("terminations", name)
    tells_kinds = is_named or truncations is not None or plain(name) not in _ANY_END
    if not _says_continues(flags, steps):
        return EndFlags(flags, truncations, roles, tells_kinds, is_trusted)
    warning = f"`{name}` is true within episodes and false at their ends, so it is read as saying that they continue."
    return EndFlags(~flags, truncations, roles, tells_kinds, warnings=(warning,))


def _from_mask(table: Table, roles: Roles, name: str, mask: str, stops: Flags, truncations: Flags | None) -> EndFlags:
    roles = {role: names for role, names in roles.items() if role != "terminations"} | {"continues": [mask]}
    if not name:
        return EndFlags(stops, truncations, roles, tells_kinds=True)
    ends = table.flags(name)
    if len(ends) != len(stops):
        raise InputError(f"`{name}` has {len(ends):,} rows, but `{mask}` has {len(stops):,}. Save it again.")
    if (stops & ~ends).any():
        raise InputError(
            f"`{mask}` says that an episode ends in {table.place(int((stops & ~ends).argmax()))}, but `{name}` does "
            f"not. Leave out the one that is wrong: {as_typed('ignore', mask)}, or {as_typed('ignore', name)}."
        )
    return EndFlags(stops, ends & ~stops, roles | {"truncations": [name]}, tells_kinds=True)


def _stops(table: Table, name: str, steps: Steps) -> Flags | None:
    """The zeros of a column that otherwise holds 1, or one discount. None if it is another kind of mask."""
    if not table.may_be_mark(name):
        return None
    values, is_numeric = table.numbers_or_labels(name)
    others = np.unique(values[np.abs(values) > 0])
    if not (is_numeric and len(values) == len(steps.actions) and len(others) == 1 and _LEAST_DISCOUNT < others[0] <= 1):
        return None
    return (values == 0) & ~steps.empty_rows()


def _says_continues(flags: Flags, steps: Steps) -> bool:
    """Many episodes of one step are mostly flagged too, but there it is the flagged rows that a reset follows."""
    if len(flags) != len(steps.observations) or not flags[0] or not 0.5 < flags.mean() < 1:
        return False
    jumps = Jumps.of(steps.observations, np.ones_like(flags))
    before_reset = np.flatnonzero(~flags[:-1])
    return not len(before_reset) or jumps.median_after(before_reset) > jumps.median_after(np.flatnonzero(flags))
