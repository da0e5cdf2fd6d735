"""What may be wrong with data, and cannot be repaired."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from twbr_rllib.data.blocks import blocks, rows_where
from twbr_rllib.data.boundaries import episode_lengths
from twbr_rllib.data.recording import Recording, Target, some_rows
from twbr_rllib.data.roles import listing
from twbr_rllib.envs.simulators import versions
from twbr_rllib.errors import InputError
from twbr_rllib.records.transitions import Transitions

_ROWS_TO_JUDGE = 100


def require_sizes(recording: Recording, target: Target) -> None:
    rows, system = recording.transitions, target.system
    for role, size in (("observations", system.observation_size), ("actions", system.action_size)):
        width, names = getattr(rows, role).shape[1], recording.columns.get(role, [])
        if size and width != size:
            read = f" Columns read as {role}: {listing(names)}. Name them with --{role}." if len(names) == width else ""
            raise InputError(
                f"An {role.removesuffix('s')} has {width} numbers, but in {target.name} it has {size}.{read} Check "
                "that `env` is the system that this data came from."
            )


def mismatches(recording: Recording, target: Target, *, knows_action_scale: bool) -> Iterator[str]:
    """Shifts that the user may not know of."""
    then, now = recording.recorded_with, {} if target.is_described else {"environment": target.name, **versions()}
    yield from (
        f"Recorded with {key} {then[key]}, not {now[key]}." for key in now if then.get(key, now[key]) != now[key]
    )
    rows, limit = recording.transitions, target.system.max_episode_steps
    longest = episode_lengths(rows).max()
    if longest > limit:
        yield f"An episode has {longest:,} steps, but {target.name} ends at {limit:,}. Episodes may have run together."
    if target.observation_bounds is not None:
        low, high = np.array(target.observation_bounds, np.float32)
        margin = 1e-3 * (1 + np.minimum(np.abs(low), np.abs(high)).clip(max=1e30))
        outside = rows_where(lambda block: (block < low - margin) | (block > high + margin), rows.observations)
        if outside.any():
            yield f"{some_rows(outside)} have an observation outside {target.name}'s bounds. Check order and units."
    if not knows_action_scale and _seems_normalised(recording, target):
        yield (
            f"Its actions may be stored from -1 to 1, not in {target.name}'s range. They are read as they are; set "
            "`data.normalised_actions` to true to scale them, or to false if they are right."
        )


def constant_columns(rows: Transitions, names: Mapping[str, Sequence[str]]) -> Iterator[str]:
    if len(rows) < 2:
        return
    constant = []
    for role in ("observations", "actions", "rewards"):
        column = getattr(rows, role).reshape(len(rows), -1)
        varies = np.zeros(column.shape[1], np.bool_)
        for block in blocks(len(rows)):
            varies |= (column[block] != column[0]).any(axis=0)
            if varies.all():
                break
        given = names.get(role, [])
        labels = given if len(given) == len(varies) else [f"{role}[{index}]" for index in range(len(varies))]
        constant += [f"{labels[index]} = {column[0, index]:g}" for index in np.flatnonzero(~varies).tolist()]
    if constant:
        yield f"These columns are constant: {listing(constant)}. Look for a dead sensor, or a wrong column."


def _seems_normalised(recording: Recording, target: Target) -> bool:
    system, actions = target.system, recording.transitions.actions
    if recording.origin or (set(system.action_low), set(system.action_high)) == ({-1}, {1}):
        return False
    fills_unit_range = len(actions) >= _ROWS_TO_JUDGE and -1 <= actions.min() < -0.95 and 0.95 < actions.max() <= 1
    return recording.may_be_normalised or fills_unit_range
