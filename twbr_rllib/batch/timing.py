"""A system's sample time and action lag, as its logs show them."""

from collections.abc import Sequence

import numpy as np

from twbr_rllib.batch.ledger import Ledger, Timing
from twbr_rllib.batch.logs import Log
from twbr_rllib.batch.wording import counted, listed
from twbr_rllib.data.formats import read_recording
from twbr_rllib.data.sample_times import sample_time
from twbr_rllib.errors import InputError
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.data import DataSettings

_SAMPLE_TIME_CHANGE = 0.05
_MOST_LAG = 3
_MOST_ROWS = 20_000
_ROWS_A_FEATURE = 20
_LEAD = 4.0  # of the best lag's evidence over any other's
_EVIDENCE = 100.0  # twice the log of a likelihood ratio, which chance keeps near the observation's size


def offline_timing(settings: DataSettings, rows: Transitions) -> Timing:
    interval = sample_time(read_recording(settings.files()[0], settings)) if settings.paths else None
    return Timing(sample_time=interval if interval and interval > 0 else None, action_lag=action_lag(rows[:_MOST_ROWS]))


def timing_of(logs: Sequence[Log]) -> Timing:
    intervals = [log.sample_time for log in logs if log.sample_time]
    rows = Transitions.concatenate([log.rows for log in logs])
    return Timing(sample_time=float(np.median(intervals)) if intervals else None, action_lag=action_lag(rows))


def action_lag(rows: Transitions) -> int | None:
    """Which of the last few actions a linear model of the observation's change needs most, if one stands out."""
    starts = rows.episode_starts()
    steps = np.arange(len(rows)) - np.repeat(starts, np.diff(starts, append=len(rows)))
    usable = np.flatnonzero((steps >= _MOST_LAG) & ~(rows.terminations | rows.truncations))
    state = np.column_stack([rows.observations[usable], np.ones(len(usable))])
    actions = [rows.actions[usable - lag] for lag in range(_MOST_LAG + 1)]
    if len(usable) < _ROWS_A_FEATURE * (state.shape[1] + len(actions) * rows.actions.shape[1]):
        return None
    changes = (rows.next_observations[usable] - rows.observations[usable]).astype(np.float64)

    def misfit(*parts: np.ndarray) -> float:
        features = np.hstack([state, *parts])
        residuals = changes - features @ np.linalg.lstsq(features, changes)[0]
        return float(np.log(np.square(residuals).mean(axis=0) + 1e-6 * changes.var(axis=0) + 1e-30).sum())

    whole = misfit(*actions)
    evidence = [len(usable) * (misfit(*actions[:lag], *actions[lag + 1 :]) - whole) for lag in range(len(actions))]
    *_, second, best = sorted(evidence)
    return evidence.index(best) if best > max(_LEAD * second, _EVIDENCE + 4 * changes.shape[1]) else None


def usual_timing(ledger: Ledger) -> Timing:
    """Since the system last changed: the first sample time, so that none can creep, and the last accepted lag."""
    seen = [upload.timing for upload in ledger.comparable_uploads]
    return Timing(
        sample_time=next((each.sample_time for each in seen if each.sample_time), None),
        action_lag=next((each.action_lag for each in reversed(seen) if each.action_lag is not None), None),
    )


def require_same_timing(logs: Sequence[Log], timing: Timing, usual: Timing, *, same_lag: bool) -> None:
    rate = Timing(sample_time=usual.sample_time or timing.sample_time)
    changes = [
        f"{log.source}: {each}." for log in logs for each in _differences(Timing(sample_time=log.sample_time), rate)
    ]
    if not same_lag:
        doubt = "That is an estimate: if you know that it has not changed, add --same-lag."
        changes += [
            f"In these logs {each}. {doubt}" for each in _differences(Timing(action_lag=timing.action_lag), usual)
        ]
    if changes:
        raise InputError(
            f"The upload is refused: the system's timing has changed.\n{listed(changes)}\nA certificate holds for one "
            "system. Put the timing back and run these episodes again, or, if the change is to stay, add "
            "--system-changed: every certificate then lapses, and the priors are measured again."
        )


def timing_notes(logs: Sequence[Log], timing: Timing, usual: Timing, old: Timing) -> list[str]:
    """The old data may well differ, so that is said only once."""
    news = Timing(**{key: value for key, value in timing if getattr(usual, key) is None})
    notes = [f"Compared with the old data, {each}." for each in _differences(news, old)]
    untimed = [log.source for log in logs if log.sample_time is None and len(log.rows) > 2]
    if untimed and (usual.sample_time or timing.sample_time):
        notes.append(f"The sample time of {untimed[0]} is not checked: its times are absent, or are not all numbers.")
    return notes


def _differences(new: Timing, old: Timing) -> list[str]:
    found = []
    if new.sample_time and old.sample_time and abs(new.sample_time / old.sample_time - 1) > _SAMPLE_TIME_CHANGE:
        found.append(f"the sample time is {new.sample_time:.4g}, and was {old.sample_time:.4g}")
    if new.action_lag is not None and old.action_lag not in (None, new.action_lag):
        found.append(f"the action lag is {counted(new.action_lag, 'step')}, and was {old.action_lag}")
    return found
