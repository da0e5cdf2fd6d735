"""Mending rows that would otherwise look like a dynamics shift. Each change adds a warning."""

from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.data.blocks import rows_where
from twbr_rllib.data.recording import Recording
from twbr_rllib.data.roles import as_typed, listing
from twbr_rllib.data.sample_times import uneven_steps
from twbr_rllib.data.steps import keep_rows
from twbr_rllib.errors import InputError
from twbr_rllib.records.messages import System

_NUMBERS = ("observations", "actions", "rewards", "next_observations")
_MOST = 0.5


def mend_rows(recording: Recording, system: System | None) -> Recording:
    """Takes whole episodes, and gives the rows as a learner needs them."""
    recording, unusable = _unusable_rows(recording)
    recording, across_gaps = uneven_steps(recording)
    recording, unfinished = _unfinished_steps(recording)
    recording = _drop(recording, unusable | across_gaps | unfinished)
    return recording if system is None else _clip_actions(recording, system)


def scale_actions(recording: Recording, system: System | None) -> Recording:
    if recording.is_ours:
        return recording.warned(
            "twbr wrote it, so `data.normalised_actions` is not applied again. If its actions were never scaled, "
            "convert the original with that key."
        )
    if system is None:
        raise InputError("`data.normalised_actions` needs the system's action range. Give --env.")
    low, high = np.array([system.action_low, system.action_high], np.float32)
    rows = recording.transitions
    return replace(recording, transitions=replace(rows, actions=(high + low) / 2 + rows.actions * (high - low) / 2))


def _unusable_rows(recording: Recording) -> tuple[Recording, NDArray[np.bool_]]:
    rows = recording.transitions
    columns = {role: getattr(rows, role).reshape(len(rows), -1) for role in _NUMBERS}
    found = {role: rows_where(lambda block: ~np.isfinite(block), column) for role, column in columns.items()}
    unusable = np.any(list(found.values()), axis=0)
    if not unusable.any():
        return recording, unusable
    # Elsewhere a next observation is blank only because the following row's own is.
    found["next_observations"] &= rows.terminations | rows.truncations
    found["next_observations"] &= ~recording.lacks_next
    blank = np.any(list(found.values()), axis=0)
    blank = blank if blank.any() else unusable
    counts: Counter[str] = Counter()
    for role, column in columns.items():
        names = recording.names(role if role in recording.columns else role.removeprefix("next_"))
        counts.update(dict(zip(names, (~np.isfinite(column[found[role]])).sum(axis=0).tolist(), strict=True)))
    where = listing([f"{name} in {count:,}" for name, count in (+counts).most_common()]) or "a next observation"
    cause = f"hold a NaN, an infinity or a blank: {where}"
    advice = _leaving_out(recording, counts.most_common(1)[0][0])
    if unusable.all():
        raise InputError(f"Every row holds a NaN, an infinity or a blank: {where}. {advice}")
    before = f", with the {more:,} that lead to them" if (more := (unusable & ~blank).sum()) else ""
    warning = f"{recording.some_rows(blank)} {cause}. They are dropped{before}, and their episodes are split."
    return recording.warned(f"{warning} {advice}" if unusable.mean() > _MOST else warning), unusable


def _leaving_out(recording: Recording, name: str) -> str:
    is_one_of_several = any(name in names and len(names) > 1 for names in recording.columns.values())
    way = f"name the other columns, or add {as_typed('ignore', name)}" if is_one_of_several else "save it without that"
    return f"If {name} was not recorded, {way}."


def _unfinished_steps(recording: Recording) -> tuple[Recording, NDArray[np.bool_]]:
    """No value follows a termination, so such a row can do without its next observation."""
    terminal = recording.lacks_next & recording.transitions.terminations
    dropped = recording.lacks_next & ~terminal
    if dropped.any():
        recording = recording.warned(
            f"The last row of {_episodes(dropped)} has no next observation; it counts only in the return."
        )
    if terminal.any():
        recording = recording.warned(
            f"The terminal row of {_episodes(terminal)} has no next observation; its own observation stands in."
        )
    return recording, dropped


def _episodes(found: NDArray[np.bool_]) -> str:
    return "1 episode" if found.sum() == 1 else f"{found.sum():,} episodes"


def _drop(recording: Recording, dropped: NDArray[np.bool_]) -> Recording:
    lost, logged = dropped.sum() + recording.overrun, len(dropped) + recording.overrun
    if lost > _MOST * logged:
        raise InputError(
            f"{lost:,} of its {logged:,} rows would be lost, so it is probably misread. {' '.join(recording.warnings)} "
            "Mend the cause or, if the rest is all that you want, delete those rows."
        )
    rows = recording.transitions
    before_a_gap = np.append(dropped[1:], False) & ~rows.terminations
    return keep_rows(
        replace(recording, transitions=replace(rows, truncations=rows.truncations | before_a_gap)), ~dropped
    )


def _clip_actions(recording: Recording, system: System) -> Recording:
    actions = recording.transitions.actions
    low, high = np.array([system.action_low, system.action_high], np.float32)
    rounding = 1e-6 * (high - low)
    outside = rows_where(lambda block: (block < low - rounding) | (block > high + rounding), actions)
    if not outside.any():
        return recording
    return recording.warned(
        f"{outside.sum():,} of {len(actions):,} rows ({100 * outside.mean():.4g}%) have an action outside the "
        "environment's bounds; it is clipped, and the reward is kept.",
        actions=actions.clip(low, high, out=actions),
    )
