"""Where the path of an observation's coordinate breaks: a step that neither its neighbours nor actions explain."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from twbr_rllib.data.jumps import Rows, sampled, usual_steps
from twbr_rllib.records.transitions import Transitions

_USUAL = 0.85  # the quantile that stands for a usual error
_BREAK = 8.0  # times that error
_JUMP = 5.0  # times the usual step
_TICKS = 4.0
_LEAST_BREAK = 0.02  # of a coordinate's spread
_MOST_LAGS, _MOST_FEATURES, _ROWS_A_FEATURE = 32, 80, 10


@dataclass(frozen=True, eq=False)
class Paths:
    rows: Transitions
    is_step: NDArray[np.bool_]  # the row's next observation is known
    goes_on: NDArray[np.bool_]  # and the following row continues from it

    @cached_property
    def sample(self) -> Rows:
        at = sampled(np.flatnonzero(self.goes_on))
        return at[np.isfinite(self._steps(at)).all(axis=1)]

    @cached_property
    def spread(self) -> NDArray:
        return self.rows.observations[self.sample].std(axis=0, dtype=np.float64)

    @cached_property
    def start(self) -> NDArray:
        """Where the known episodes begin."""
        starts = sampled(np.flatnonzero(np.append(True, ~self.goes_on[:-1])))
        return np.median(np.nan_to_num(self.rows.observations[starts]), axis=0)

    @cached_property
    def moving(self) -> NDArray[np.bool_]:
        return np.isfinite(self.usual_step) & (self.spread > 0)

    @cached_property
    def telling(self) -> NDArray[np.bool_]:
        """The coordinates that are smooth enough for a usual reset to break them, and that no action makes jump."""
        steps, (excess, beside) = self._steps(self.sample), self._excess(self.sample)
        jumps = (excess > self._bars[0]) & (excess > beside / 2)
        foreseen = np.abs(steps - self._features(self.sample) @ self._models[0]) < np.abs(steps) / 2
        is_driven = (jumps & foreseen).sum(axis=0) > jumps.sum(axis=0) / 2
        return self.moving & (np.minimum(*self._bars) < self.spread) & ~is_driven

    def breaks(self, at: Rows) -> tuple[Rows, NDArray[np.bool_], NDArray[np.bool_]]:
        """The rows with a sudden step; and for each [R, O], whether it breaks this path, and whether it only wraps."""
        least = np.minimum(np.where(self.telling, np.minimum(*self._bars), np.inf), _JUMP * self.usual_step)
        at = at[(np.abs(self._steps(at)) > least.astype(np.float32)).any(axis=1)]
        excess, beside = self._excess(at)
        sudden = (excess > beside / 2) & (np.abs(self._steps(at)) > least)
        at, excess, beside, sudden = (one[sudden.any(axis=1)] for one in (at, excess, beside, sudden))
        errors = np.abs(self._steps(at) - self._features(at) @ self._models[1])
        wraps = sudden & self._wraps(at, beside)
        broken = sudden & ~wraps & self.telling & ((excess > self._bars[0]) | (errors > self._bars[1]))
        broken &= np.abs(self._steps(at)) > self.usual_step  # as a ball comes to rest, its path is all kinks
        found = (broken | wraps).any(axis=1) | (excess > _JUMP * self.usual_step).any(axis=1)
        return at[found], broken[found], wraps[found]

    def _steps(self, at: Rows) -> NDArray:
        return self.rows.next_observations[at] - self.rows.observations[at]

    @cached_property
    def usual_step(self) -> NDArray:
        return usual_steps(self.rows.observations[self.sample], self._steps(self.sample))

    def _excess(self, at: Rows) -> tuple[NDArray, NDArray]:
        """How far each step lies outside the range of the two beside it, and the larger of those. A kink has none."""
        has_before, has_after = (self.goes_on[at - 1] & (at > 0))[:, None], self.is_step[at + 1][:, None]
        before, steps, after = self._steps(at - 1), self._steps(at), self._steps(at + 1)
        before, after = (  # at an episode's edge, the missing neighbour may have been anything of a like size
            np.where(has_before & has_after, one, side * 2 * np.where(has_before, before, after))
            for one, side in ((before, -1), (after, 1))
        )
        excess = np.maximum(steps - np.maximum(before, after), np.minimum(before, after) - steps).clip(min=0)
        return np.where(has_before | has_after, excess, 0), np.maximum(np.abs(before), np.abs(after))

    @cached_property
    def _bars(self) -> tuple[NDArray, NDArray]:
        """The least excess, and the least error of the model, that break a path."""
        at, steps = self.sample, self._steps(self.sample)
        errors = (np.nan_to_num(self._excess(at)[0]), np.abs(steps - self._features(at) @ self._models[1]))
        # A coarse sensor, or one that is read more often than it measures, moves only now and then.
        ticks = [np.quantile(one[one > 0], 0.7) if 0 < (one > 0).mean() < 0.9 else 0 for one in np.abs(steps).T]
        least = np.maximum(_LEAST_BREAK * self.spread, _TICKS * np.array(ticks))
        excess, error = (np.maximum(_BREAK * np.quantile(one, _USUAL, axis=0), least) for one in errors)
        return excess, error

    def _features(self, at: Rows) -> NDArray[np.float64]:
        """The observation and the last actions, since a plant may answer an action late and all at once."""
        observations, actions = self.rows.observations, self.rows.actions
        room = min(len(self.sample) // _ROWS_A_FEATURE, _MOST_FEATURES) - observations.shape[1]
        lags = range(np.clip(room // actions.shape[1], 1, _MOST_LAGS))
        state = [observations[at] - observations[self.sample[0]]] if room > 0 else []
        features = np.hstack([np.ones((len(at), 1)), *state, *(actions[(at - lag).clip(min=0)] for lag in lags)])
        return np.nan_to_num(features, copy=False, posinf=0, neginf=0)

    @cached_property
    def _models(self) -> tuple[NDArray, NDArray]:
        """Least squares on all steps, which explains the jumps that actions cause, and on those that it fits best."""
        features, steps = self._features(self.sample), self._steps(self.sample).astype(np.float64)
        whole = model = np.linalg.lstsq(features, steps)[0]
        for _ in range(2):
            misfit = (np.abs(steps - features @ model) / np.maximum(steps.std(axis=0), 1e-30)).max(axis=1)
            fits = misfit <= np.quantile(misfit, _USUAL)
            model = np.linalg.lstsq(features[fits], steps[fits])[0]
        return whole, model

    @cached_property
    def _range(self) -> NDArray:
        return np.fmax.reduce(self.rows.observations) - np.fmin.reduce(self.rows.observations)

    def _wraps(self, at: Rows, beside: NDArray) -> NDArray[np.bool_]:
        """By a whole turn; across its range at an unchanged speed, as a counter does; or to its own negative."""
        if not len(at):
            return np.zeros_like(beside, np.bool_)
        steps, before, after = self._steps(at), self._steps(at - 1), self._steps(at + 1)
        size, slack = np.abs(steps), 2 * np.maximum(beside, self.usual_step)
        turns = [(np.abs(size - turn) < slack) & (self._range <= 1.01 * turn) for turn in (2 * np.pi, 360)]
        runs_on = (before * steps < 0) & (np.abs(before - after) < np.maximum(beside / 2, self.usual_step))
        flips = np.abs(2 * self.rows.observations[at] + steps) < np.minimum(2 * beside, size / 4)
        return np.any(turns, axis=0) | (runs_on & (size > self._range - slack)) | flips
