"""The test for a shift: does the offline model miss the target in a way that repeats, and by more than it may?

Earlier trials predict the direction of each miss in a later one. A miss is confirmed if it goes that way, and beyond an
allowance for the model's own error. The model predicts a step's median outcome, so on an unchanged system at most half
are confirmed, however noisy it is. Each trial gives one share, and Student's t compares their mean with a half.
"""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import stdtr
from torch import Tensor

from twbr_rllib.diagnose.assessor import Fit
from twbr_rllib.diagnose.averaging import averaged
from twbr_rllib.diagnose.modelling import Model
from twbr_rllib.diagnose.support import Support
from twbr_rllib.diagnose.trials import FEWEST_ROWS, FEWEST_TRIALS, trials_of
from twbr_rllib.mismatch.ensemble import rms
from twbr_rllib.records.transitions import Transitions

LEVEL = 0.025  # of each of the two tests
NO_SHIFT_SHARE = 0.5

# Allowances are multiples of the networks' disagreement. Past the offline data, they all fall short of a reward alike.
_DYNAMICS_FACTOR, _REWARD_FACTOR = 2.0, 4.0
_MOST_WIDENING = 4.0
_LEAST_DOUBT = 0.01  # in standard deviations of the outcome
_LARGEST_WEIGHT = 100.0
_LEAST_SCATTER = 0.02  # a few equal shares do not show that shares never vary
_SUSPECT_SHARE = 0.6
_FITTED_ROWS = 2048
_TRIAL_ROWS = 2048
_SOURCES = 16


class Verdict(StrEnum):
    SHIFTED = "shifted"
    NO_SHIFT = "no shift found"
    CANNOT_TELL = "cannot tell"


@dataclass(frozen=True)
class Finding:
    shares: NDArray[np.float64]  # of confirmed misses, in each tested trial
    p_value: float

    @property
    def shifted(self) -> bool:
        return self.p_value <= LEVEL


@dataclass(frozen=True)
class ShiftTest:
    middles: NDArray[np.intp]  # the online row in the middle of each tested trial; those before them only predict
    whole_episodes: bool
    shared_rows: int
    dynamics: Finding
    reward: Finding
    dimensions: list[Finding]  # with p-values corrected for their number, and none below that of `dynamics`

    def verdict(self, finding: Finding) -> Verdict:
        if finding.shifted:
            return Verdict.SHIFTED
        is_clear = self.shared_rows >= FEWEST_ROWS / 2 and finding.shares.mean() < _SUSPECT_SHARE
        return Verdict.NO_SHIFT if is_clear else Verdict.CANNOT_TELL


def run_shift_test(model: Model, online: Transitions, support: Support) -> ShiftTest | None:
    """None if the old rows, or the online rows near them, are too few."""
    assessor, places = model.assessor, np.flatnonzero(support.testable.numpy())
    if len(places) < support.rows_needed or len(assessor.offline) < FEWEST_ROWS:
        return None
    steps = _chosen(averaged(online, model.span), places)
    widening = support.remoteness[places].square().clamp(max=_MOST_WIDENING)  # as a smooth model's error grows
    trials, bias, tallies = trials_of(steps), model.possible_bias(), []
    teachers, *rounds = np.array_split(np.arange(len(trials)), FEWEST_TRIALS)
    for numbers in rounds:
        earlier = assessor.pack(steps[_thinned(0, trials.starts[numbers[0]], _FITTED_ROWS)])
        fit = assessor.fit(earlier, torch.ones(len(earlier)))
        for number in numbers:
            rows = _thinned(trials.starts[number], trials.stops[number], _TRIAL_ROWS)
            tallies.append(_tally(fit, steps[rows], widening[rows], bias))
    confirmed, total = torch.stack(tallies, dim=1).double().numpy()
    dynamics = finding_of(confirmed[:, :-1].sum(axis=1) / total[:, :-1].sum(axis=1))
    *dimensions, reward = map(finding_of, (confirmed / total).T)
    corrected = holm(np.array([one.p_value for one in dimensions])).clip(min=dynamics.p_value)
    dimensions = [Finding(one.shares, p_value) for one, p_value in zip(dimensions, corrected.tolist(), strict=True)]
    middles = places[(trials.starts + trials.stops) // 2][len(teachers) :]
    return ShiftTest(middles, trials.whole_episodes, int(support.shared.sum()), dynamics, reward, dimensions)


def finding_of(shares: NDArray[np.float64]) -> Finding:
    error = max(float(shares.std(ddof=1)), _LEAST_SCATTER) / len(shares) ** 0.5
    return Finding(shares, float(stdtr(len(shares) - 1, (NO_SHIFT_SHARE - shares.mean()) / error)))


def holm(p_values: NDArray[np.float64]) -> NDArray[np.float64]:
    order, corrected = p_values.argsort(), np.empty_like(p_values)
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return corrected.clip(max=1)


def _chosen(rows: Transitions, places: NDArray[np.intp]) -> Transitions:
    episodes = np.searchsorted(rows.episode_starts(), places, side="right")
    return replace(rows[places], truncations=np.diff(episodes, append=-1) != 0)


def _thinned(start: int, stop: int, most: int) -> slice:
    return slice(start, stop, -(-(stop - start) // most))


def _tally(fit: Fit, steps: Transitions, widening: Tensor, bias: Tensor) -> Tensor:
    """The weight of the confirmed misses, and of all: [2, O + 1]. The larger a predicted miss, the more it weighs."""
    assessor, model = fit.assessor, fit.assessor.model
    rows, count = assessor.pack(steps), _SOURCES if model.has_sources else 1
    # Against the old systems' mean: against each, a log whose episodes vary would differ from itself.
    sources = assessor.episodes_of((2 * np.arange(count) + 1) * len(assessor.offline) // (2 * count))
    each = [source.expand(len(steps)) for source in sources]
    members = torch.stack([assessor.members(rows, episodes) for episodes in each]).mean(dim=0)
    predicted = torch.stack([_predicted(fit, steps, episodes) for episodes in each]).mean(dim=0)
    misses = model.outcomes(rows) - members.mean(dim=0)
    misses[:, -1] = model.reward_misses(misses)
    allowance = (widening[:, None] * _allowance(members)).maximum(bias)
    allowance[:, -1] += rms(predicted[:, :-1])  # another next state may earn another reward by the same rule
    weights = (predicted / allowance).square().clamp(1e-6, _LARGEST_WEIGHT)
    return torch.stack([(weights * (misses * predicted.sign() > allowance)).sum(dim=0), weights.sum(dim=0)])


def _predicted(fit: Fit, steps: Transitions, episodes: Tensor) -> Tensor:
    scores = fit.score(steps, episodes)
    return torch.cat([scores.by_dimension, scores.reward.change[:, None] / fit.assessor.model.outcome_std[-1]], dim=1)


def _allowance(members: Tensor) -> Tensor:
    disagreement = members.std(dim=0)
    doubt = disagreement.maximum(rms(disagreement)[:, None]).clamp(min=_LEAST_DOUBT)
    return torch.cat([_DYNAMICS_FACTOR * doubt[:, :-1], _REWARD_FACTOR * doubt[:, -1:]], dim=1)
