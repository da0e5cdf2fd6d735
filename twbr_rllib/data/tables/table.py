"""Reading named columns as steps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.data.recording import Recording
from twbr_rllib.data.roles import SPELLINGS, Roles, find_roles, guessed_orders, ignored_columns
from twbr_rllib.data.steps import Steps, assemble
from twbr_rllib.data.tables.clocks import read_times
from twbr_rllib.data.tables.columns import Table
from twbr_rllib.data.tables.end_flags import read_end_flags
from twbr_rllib.data.tables.episodes import with_episodes
from twbr_rllib.data.tables.unread import require_no_hidden_ends
from twbr_rllib.data.vectors import side_by_side
from twbr_rllib.settings.data import ColumnSettings


def read_table(table: Table, given: ColumnSettings) -> Recording:
    roles = find_roles(table.names, given)
    steps, parts = _stored_steps(table, roles)
    times, roles, warnings = read_times(table, roles, len(steps.actions), is_named=given.time is not None)
    flags = read_end_flags(table, roles, steps, is_named=given.terminations is not None)
    steps = replace(steps, times=times, terminations=flags.terminations, truncations=flags.truncations)
    steps, roles, moves = with_episodes(steps, table, flags.roles)
    taken = {name for chosen in roles.values() for name in chosen}
    unread = [name for name in table.names if name and name not in taken]
    ignored = ignored_columns(table.names, given)
    require_no_hidden_ends(table, [name for name in unread if name not in ignored], steps, roles, flags)
    recording = assemble(steps, trusts_terminations=flags.is_trusted)
    columns = {role: roles[role] for role in dict.fromkeys(["observations", "actions", *SPELLINGS]) if role in roles}
    return replace(
        recording,
        columns=columns | ({"unread": unread} if unread else {}),
        parts=parts,
        guessed_orders=guessed_orders(roles, given),
        marks_episodes=recording.stores_next or steps.starts is not None or steps.truncations is not None,
        warnings=(*warnings, *flags.warnings, *moves, *recording.warnings),
    )


def _stored_steps(table: Table, roles: Roles) -> tuple[Steps, dict[str, int]]:
    """And the size of each part of an observation."""
    observations, sizes = _vectors(table, roles["observations"])
    steps = Steps(
        observations=observations,
        actions=_vectors(table, roles["actions"])[0],
        rewards=table.scalars(roles["rewards"][0], np.float32) if "rewards" in roles else None,
        next_observations=_vectors(table, roles["next_observations"])[0] if "next_observations" in roles else None,
    )
    return steps, sizes


def _vectors(table: Table, names: Sequence[str]) -> tuple[NDArray[np.float32], dict[str, int]]:
    parts = {name: table.numbers(name, np.float32) for name in names}
    return side_by_side(parts), {key: part.shape[1] for key, part in parts.items()}
