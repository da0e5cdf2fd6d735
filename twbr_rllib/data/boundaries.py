"""Repairs of where episodes end, and why."""

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.data.blocks import rows_where
from twbr_rllib.data.recording import Recording, some_rows
from twbr_rllib.data.steps import without_next
from twbr_rllib.records.transitions import Transitions

_RESET_JUMP = 5  # times the usual step
_SAMPLED_STEPS = 10_000


def mend_episodes(recording: Recording, limit: int | None) -> Recording:
    """`limit` is the system's longest episode, where it is known."""
    recording = _split_broken_chains(_close_last_episode(recording))
    recording = _restore_timeouts(_cut_at_limit(recording, limit), limit)
    return _forget_false_last_observations(recording)


def episode_lengths(rows: Transitions) -> NDArray[np.intp]:
    return np.diff(rows.episode_starts(), append=len(rows))


def _close_last_episode(recording: Recording) -> Recording:
    """Otherwise it would run on into the first episode of the next file."""
    rows = recording.transitions
    if rows.terminations[-1] or rows.truncations[-1]:
        return recording
    warning = "The last episode has no end flag; it is read as a time-out."
    return recording.warned(warning, truncations=np.append(rows.truncations[:-1], True))


def _differ(one: NDArray, other: NDArray) -> NDArray[np.bool_]:
    """By more than rounding. A NaN differs from nothing, since another repair reports it."""
    return np.abs(one - other) > 1e-5 + 1e-4 * np.abs(other)


def _split_broken_chains(recording: Recording) -> Recording:
    rows = recording.transitions
    if not recording.stores_next:
        return recording
    broken = np.append(rows_where(_differ, rows.next_observations[:-1], rows.observations[1:]), False)
    broken &= ~(rows.terminations | rows.truncations)
    if not broken.any():
        return recording
    cause = "The rows seem shuffled, so returns mean little" if broken.mean() > 0.5 else "A flag or a row is missing"
    return recording.warned(
        f"The episode chain is broken in {some_rows(broken)}: the next observation is not the following row's "
        f"observation. {cause}; episodes are split there.",
        truncations=rows.truncations | broken,
    )


def _cut_at_limit(recording: Recording, limit: int | None) -> Recording:
    rows = recording.transitions
    if recording.marks_episodes:
        return recording
    if limit is None:
        return recording.warned(
            "It marks neither time-outs nor episodes, so one episode may run into the next. Give --env to end them at "
            "its limit."
        )
    steps = np.arange(1, len(rows) + 1) - np.repeat(rows.episode_starts(), episode_lengths(rows))
    cuts = (steps % limit == 0) & ~(rows.terminations | rows.truncations)
    if not cuts.any():
        return recording
    warning = f"It marks no time-outs, so {cuts.sum():,} episodes are ended at the limit of {limit:,} steps."
    return without_next(recording, cuts).warned(warning, truncations=rows.truncations | cuts)


def _restore_timeouts(recording: Recording, limit: int | None) -> Recording:
    """An episode was ended by the clock if it is flagged so too, lasted the limit, or lasted as long as all others."""
    rows, lengths = recording.transitions, episode_lengths(recording.transitions)
    last_rows = np.cumsum(lengths) - 1
    terminal, flagged = rows.terminations[last_rows], (rows.terminations & rows.truncations)[last_rows]
    longest = lengths == lengths.max()
    all_alike = terminal.sum() > 1 and terminal[:-1][longest[:-1]].all() and longest[terminal].all()
    if recording.marks_timeouts:
        doubt = (
            f"Every episode is terminal after exactly {lengths.max():,} steps. They are kept so, but may be time-outs."
        )
        return recording.warned(doubt) if all_alike and terminal[:-1].all() else recording
    timed_out = flagged if flagged.any() else terminal & ((lengths == limit) | all_alike)
    if not timed_out.any():
        return recording
    sign = "and as timed out" if flagged.any() else f"after exactly {lengths[timed_out][0]:,} steps"
    mended = np.zeros(len(rows), np.bool_)
    mended[last_rows[timed_out]] = True
    return recording.warned(
        f"{timed_out.sum():,} of {len(lengths):,} episodes are stored as terminal {sign}; they are read as time-outs.",
        terminations=rows.terminations & ~mended,
        truncations=rows.truncations | mended,
    )


def _forget_false_last_observations(recording: Recording) -> Recording:
    """In place of an episode's last observation, writers store zeros, or the first one after the reset."""
    rows = recording.transitions
    ends = rows.terminations | rows.truncations
    if not recording.stores_next or recording.origin or ends.all():
        return recording
    last_rows = np.flatnonzero(ends)
    last, following = rows.next_observations[last_rows], rows.observations[(last_rows + 1) % len(rows)]
    suspects = last_rows[(last == following).all(axis=1) | (last == 0).all(axis=1)]
    usual = np.flatnonzero(~ends[:_SAMPLED_STEPS])
    if not (len(suspects) and len(usual) and _usual_step(rows, suspects) > _RESET_JUMP * _usual_step(rows, usual) > 0):
        return recording
    false = np.zeros(len(rows), np.bool_)
    false[suspects] = True
    warning = f"{some_rows(false)} end an episode with zeros, or with the next episode's start, as next observation."
    return without_next(recording, false).warned(warning)


def _usual_step(rows: Transitions, chosen: NDArray[np.intp]) -> float:
    sizes = np.linalg.norm(rows.next_observations[chosen] - rows.observations[chosen], axis=1)
    return float(np.median(np.nan_to_num(sizes)))
