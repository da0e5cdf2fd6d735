"""What changed, in physical terms: how much each column moves each observation, in one log and in the other.

Each log is fitted by least squares. A step's change is taken to be linear in the observations and in the actions, whose
effect may depend on the observations, as a valve's depends on the pressure. Slopes are compared at one operating point.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from twbr_rllib.diagnose.logs import Logs
from twbr_rllib.diagnose.trials import trials_of
from twbr_rllib.records.transitions import Transitions

Array = NDArray[np.float64]

_LEVEL = 0.05
_MOST_UNEXPLAINED = 0.1  # of the variance of a column's change; past it, the account is too simple
_SMALLEST_CHANGE = 0.05  # in standard deviations of a column's change
_LEAST_NOISE = 0.01  # likewise
_KNOWN_SLOPE = 4.0  # in standard errors; a ratio to a slope that may be zero means nothing
_MOST_TERMS = 150
_ROWS_A_TERM = 10
_TRIAL_ROWS = 2048


@dataclass(frozen=True)
class Effect:
    """With a `cause`, the new slope over the old. With none, what is added to each step, in the column's units."""

    cause: str | None
    column: str
    estimate: float
    low: float  # of a 95% interval
    high: float


@dataclass(frozen=True)
class _Fit:
    slopes: Array  # [terms, O]
    variances: Array  # [terms, O]
    unexplained: Array  # [O]; beyond the noise
    trials: int


def changed_effects(logs: Logs, noise: Array, most_shifted: int) -> list[Effect]:
    """The largest first, or none if the fit fails on the observation that is `most_shifted`.

    `noise` [O] is what no model of the old log explains, in standard deviations of each change.
    """
    causes, size = [*logs.observation_names, *logs.action_names], logs.history.observation_size
    if 1 + len(causes) + size * len(logs.action_names) > min(_MOST_TERMS, len(logs.online) / _ROWS_A_TERM):
        return []
    inputs = [_inputs(rows[:: len(rows) // 100_000 + 1]) for rows in (logs.offline, logs.online)]
    centre, scale = sum(one.mean(axis=0) for one in inputs) / 2, _spread(inputs[0])
    units = _spread(_changes(logs.offline[:: len(logs.offline) // 100_000 + 1], size))

    def design(rows: Transitions) -> tuple[Array, Array]:
        values = (_inputs(rows) - centre) / scale
        products = values[:, :size, None] * values[:, None, len(logs.observation_names) :]
        terms = np.hstack([values, np.ones((len(rows), 1)), products.reshape(len(rows), -1)])
        return terms, _changes(rows, size) / units

    old, new = _fit(logs.offline, design, noise), _fit(logs.online, design, noise)
    if max(old.unexplained[most_shifted], new.unexplained[most_shifted]) > _MOST_UNEXPLAINED:
        return []
    found = _differences(old, new, causes, units)
    return [effect for _, effect in sorted(found, key=lambda one: -one[0])]


def _differences(old: _Fit, new: _Fit, causes: list[str], units: Array) -> Iterator[tuple[float, Effect]]:
    """Each with its size. The constant is compared only where no slope has changed, since it moves with any of them."""
    constant, freedom = len(causes), min(old.trials, new.trials) - 1
    fitting = np.flatnonzero(np.maximum(old.unexplained, new.unexplained) <= _MOST_UNEXPLAINED)
    change, error = new.slopes - old.slopes, np.sqrt(old.variances + new.variances)
    critical = stdtrit(freedom, 1 - _LEVEL / 2 / max(1, len(fitting) * (constant + 1)))  # Bonferroni
    # On a curved system, slopes differ between two ranges by about as much as the fit misses.
    changed = np.abs(change) > np.maximum(critical * error, np.sqrt(old.unexplained).clip(min=_SMALLEST_CHANGE))
    known = np.abs(old.slopes) > _KNOWN_SLOPE * np.sqrt(old.variances)
    sides = np.array([0, -1, 1]) * stdtrit(freedom, 1 - _LEVEL / 2)
    for column in fitting:
        for cause in np.flatnonzero((changed & known)[:constant, column]):
            at = cause, column
            ratio = new.slopes[at] / old.slopes[at]
            spread = np.sqrt(new.variances[at] + ratio**2 * old.variances[at]) / abs(old.slopes[at])
            yield abs(change[at]), Effect(causes[cause], causes[column], *(ratio + sides * spread).tolist())
        if changed[constant, column] and not changed[:constant, column].any():
            added = (change[constant, column] + sides * error[constant, column]) * units[column]
            yield abs(change[constant, column]), Effect(None, causes[column], *added.tolist())


def _fit(rows: Transitions, design: Callable[[Transitions], tuple[Array, Array]], noise: Array) -> _Fit:
    """Rows of one trial share their errors, so variances come from leaving out one trial at a time (the jackknife)."""
    trials = trials_of(rows)
    parts = [
        design(rows[start : stop : (stop - start) // _TRIAL_ROWS + 1])
        for start, stop in zip(trials.starts, trials.stops, strict=True)
    ]
    grams, moments = np.array([x.T @ x for x, _ in parts]), np.array([x.T @ y for x, y in parts])
    gram, moment = grams.sum(axis=0) + 1e-6 * np.eye(grams.shape[1]), moments.sum(axis=0)
    slopes, without_each = np.linalg.solve(gram, moment), np.linalg.solve(gram - grams, moment - moments)
    unexplained = np.concatenate([np.square(y - x @ slopes) for x, y in parts]).mean(axis=0)
    # The jackknife is blind to a column that never moves by itself, such as the command of a proportional controller.
    textbook = np.linalg.inv(gram).diagonal()[:, None] * np.maximum(unexplained, _LEAST_NOISE**2)
    variances = np.maximum((len(parts) - 1) * without_each.var(axis=0), textbook)
    return _Fit(slopes, variances, (unexplained - noise**2).clip(min=0), len(parts))


def _inputs(rows: Transitions) -> Array:
    return np.hstack([rows.observations, rows.actions], dtype=np.float64)


def _changes(rows: Transitions, size: int) -> Array:
    return rows.next_observations[:, :size].astype(np.float64) - rows.observations[:, :size]


def _spread(values: Array) -> Array:
    return np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1.0)
