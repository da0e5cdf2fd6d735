"""Looking over several steps at once, where one step's change drowns in the sensors' noise.

Moving averages of a log obey the same dynamics as its rows, exactly so if those are linear. Over n steps, an average's
change is (last - first) / n: the signal stays, and the sensors' noise is divided by n.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.data.boundaries import episode_lengths
from twbr_rllib.records.transitions import Transitions

_SPANS = (2, 4, 8, 16, 32, 64, 128)
_SPANS_AN_EPISODE = 4
_FEWEST_SPANS = 30
_SMALL_MISS = 0.14  # in standard deviations of the change; the default `replay.threshold`
_WORTHWHILE = 0.6  # contacts and process noise do not average down this far
_NEARLY_BEST = 1.3
_MOST_ROWS = 20_000


def span_of(rows: Transitions) -> int:
    """The fewest steps over which a linear fit misses little, or about as little as it can. 1 for exact sensors."""
    rows = rows[:_MOST_ROWS]
    lengths = episode_lengths(rows)
    longest = min(np.median(lengths.repeat(lengths)) / _SPANS_AN_EPISODE, len(rows) / _FEWEST_SPANS)
    misses = {span: _linear_miss(averaged(rows, span)) for span in (1, *_SPANS) if span <= max(1, longest)}
    if (best := min(misses.values())) > _WORTHWHILE * misses[1]:
        return 1
    return next(span for span, miss in misses.items() if miss <= max(_SMALL_MISS, _NEARLY_BEST * best))


def averaged(rows: Transitions, span: int) -> Transitions:
    """A row for each row: the mean of the `span` steps around it, in its own episode. It has no rewards."""
    if span == 1:
        return rows
    columns = {name: getattr(rows, name) for name in ("observations", "actions", "next_observations")}
    means: dict[str, Any] = {name: _means(rows, one, span).astype(np.float32) for name, one in columns.items()}
    return replace(rows, rewards=np.zeros_like(rows.rewards), **means)


def action_scatter(rows: Transitions, span: int) -> NDArray[np.float64]:
    """What `averaged` hides: half power throughout need not act like full power for half the time. Shapes: [N, A]."""
    actions = rows.actions - rows.actions.mean(axis=0, dtype=np.float64)
    return np.sqrt((_means(rows, actions**2, span) - _means(rows, actions, span) ** 2).clip(min=0))


def _means(rows: Transitions, values: NDArray, span: int) -> NDArray[np.float64]:
    lengths = episode_lengths(rows)
    starts, stops = rows.episode_starts().repeat(lengths), lengths.cumsum().repeat(lengths)
    firsts = np.maximum(np.minimum(np.arange(len(rows)) - span // 2, stops - span), starts)
    ends = np.minimum(firsts + span, stops)
    sums = np.vstack([np.zeros(values.shape[1]), values.cumsum(axis=0, dtype=np.float64)])
    return (sums[ends] - sums[firsts]) / (ends - firsts)[:, None]


def _linear_miss(rows: Transitions) -> float:
    """The root mean square over the observations that move, in standard deviations of their change."""
    inputs = np.hstack([rows.observations, rows.actions], dtype=np.float64)
    changes = rows.next_observations.astype(np.float64) - rows.observations
    inputs, changes = inputs - inputs.mean(axis=0), (changes - changes.mean(axis=0))[:, np.ptp(changes, axis=0) > 0]
    misses = changes - inputs @ np.linalg.lstsq(inputs, changes)[0]
    return float(np.sqrt((misses.var(axis=0) / changes.var(axis=0)).mean())) if changes.size else 0.0
