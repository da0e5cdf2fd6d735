"""What may be wrong with data, and cannot be repaired."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from twbr_rllib.data.blocks import blocks, rows_where
from twbr_rllib.data.boundaries import episode_lengths
from twbr_rllib.data.jumps import sampled
from twbr_rllib.data.recording import Recording, Target
from twbr_rllib.data.roles import listing
from twbr_rllib.envs.simulators import versions
from twbr_rllib.errors import InputError
from twbr_rllib.records.transitions import Transitions

_ROWS_TO_JUDGE = 100
_MOST_CHOICES, _ROWS_A_CHOICE = 20, 5
_FEWEST_LEVELS = 8  # of float32, within a large step
_LEAST_OFFSET = {True: 10, False: 1e6}  # by whether the value moves at all, since most constants are just that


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


def doubts(recording: Recording) -> Iterator[str]:
    """What the file shows by itself."""
    for role in recording.guessed_orders:
        yield (
            f"The {role} are read in a guessed order: {listing(recording.columns[role])}. List them in the "
            f"environment's order, with --{role} or data.columns.{role}."
        )
    if recording.origin is None:
        yield from _discrete_actions(recording)
    yield from _lost_steps(recording)


def _discrete_actions(recording: Recording) -> Iterator[str]:
    actions = recording.transitions.actions
    actions = actions[sampled(np.arange(len(actions)))]
    levels = np.unique(actions)
    are_codes = levels[0] in (-1, 0, 1) and levels[-1] <= _MOST_CHOICES and (levels == levels.round()).all()
    counts_up = len(levels) > 1 and 1 in np.diff(levels)
    if are_codes and counts_up and len(actions) >= _ROWS_A_CHOICE * len(levels):
        yield (
            f"Its actions look discrete: they are only ever {listing([f'{level:g}' for level in levels])}. They are "
            "read as amounts, which is wrong if they number the choices. TWBR needs continuous actions."
        )


def _lost_steps(recording: Recording) -> Iterator[str]:
    """Float32 has seven digits, which a large offset leaves none of for the steps."""
    rows = recording.transitions
    at = sampled(np.arange(len(rows)))
    steps = np.abs(rows.next_observations[at] - rows.observations[at])
    for name, values, moves in zip(recording.names("observations"), rows.observations[at].T, steps.T, strict=True):
        typical = np.median(values)
        level = np.spacing(np.abs(typical))
        is_offset = np.abs(typical) > max(10 * np.ptp(values), _LEAST_OFFSET[bool(moves.any())])
        if is_offset and (not moves.any() or np.quantile(moves[moves > 0], 0.9) < _FEWEST_LEVELS * level):
            yield (
                f"{name} is near {typical:.7g}, where float32 holds only multiples of {level:.2g}, so its steps are "
                f"lost in rounding. Subtract {typical:.0f} from it, in every log and in the system's observations."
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
            rows_outside = recording.some_rows(outside)
            yield f"{rows_outside} have an observation outside {target.name}'s bounds. Check order and units."
    if not knows_action_scale and _seems_normalised(recording, target):
        yield (
            f"Its actions may be stored from -1 to 1, not in {target.name}'s range. They are read as they are; set "
            "`data.normalised_actions` to true to scale them, or to false if they are right."
        )


def constant_columns(rows: Transitions, names: Mapping[str, Sequence[str]], *, has_rewards: bool) -> Iterator[str]:
    if len(rows) < 2:
        return
    constant = []
    for role in ["observations", "actions", *["rewards"] * has_rewards]:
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
