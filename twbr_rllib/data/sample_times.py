"""The time from each row to the next, and the steps that span a gap."""

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.data.jumps import Jumps
from twbr_rllib.data.recording import Recording

_JITTER = 0.1  # of the sample time
_GAP = 0.5
_COARSE = 0.25  # of the rows share their stamp with the next


def sample_time(recording: Recording) -> float | None:
    """The usual time between two rows of an episode."""
    intervals = _intervals(recording)
    if tick := _coarse_tick(intervals):
        return float(intervals[(intervals >= 0) & (intervals <= (1 + _GAP) * tick)].mean())
    intervals = intervals[np.isfinite(intervals)]
    return float(np.median(intervals)) if len(intervals) else None


def steps_across_gaps(recording: Recording) -> NDArray[np.bool_]:
    """A stored next observation may be the following row's too. Then it lies further off than after a mere pause."""
    found, rows = _uneven_by_far(recording), recording.transitions
    if not (recording.stores_next and found.any()):
        return found
    jumps = Jumps.of(rows.observations, ~found, rows.next_observations)
    across, usual = (jumps.median_after(np.flatnonzero(at)) for at in (found, ~found))
    return found & (across > (1 + _GAP) * usual)


def _uneven_by_far(recording: Recording) -> NDArray[np.bool_]:
    intervals = _intervals(recording)
    if tick := _coarse_tick(intervals):
        return intervals > (1 + _GAP) * tick
    usual = sample_time(recording)
    if usual is None or usual <= 0:
        return np.zeros(len(recording.transitions), np.bool_)
    return (intervals > (1 + _GAP) * usual) | ((intervals < (1 - _GAP) * usual) & (not recording.stores_next))


def uneven_steps(recording: Recording) -> tuple[Recording, NDArray[np.bool_]]:
    """With a warning about them; and those to drop."""
    usual, intervals, dropped = sample_time(recording), _intervals(recording), steps_across_gaps(recording)
    if usual is None:
        return recording, dropped
    if usual <= 0:
        return recording.warned("Its times do not rise from row to row, so sample times cannot be checked."), dropped
    uneven = dropped if _coarse_tick(intervals) else np.abs(intervals / usual - 1) > _JITTER
    if not uneven.any():
        return recording, dropped
    action = f"{dropped.sum():,} that are off by over {_GAP:.0%} are dropped" if dropped.any() else "They are kept"
    return recording.warned(
        f"Sample times are uneven: {recording.some_rows(uneven)} are over {_JITTER:.0%} from the usual {usual:.4g}, "
        f"which ranges from {np.nanmin(intervals):.4g} to {np.nanmax(intervals):.4g}. {action}."
    ), dropped


def _intervals(recording: Recording) -> NDArray[np.float64]:
    """From each row to the next, and NaN at the end of an episode."""
    if recording.times is None:
        return np.empty(0)
    rows = recording.transitions
    return np.where(rows.terminations | rows.truncations, np.nan, np.diff(recording.times, append=np.nan))


def _coarse_tick(intervals: NDArray[np.float64]) -> float | None:
    """Of a clock that ticks more slowly than the samples come, as when a spreadsheet has dropped the seconds."""
    ticks = intervals[intervals > 0]
    if not len(ticks) or (intervals == 0).sum() <= _COARSE * np.isfinite(intervals).sum():
        return None
    return float(np.quantile(ticks, 0.5, method="lower"))
