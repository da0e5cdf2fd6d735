"""The test for a shift: does the offline model miss the target in a way that repeats, and by more than it may?

Earlier trials predict the direction of each miss in a later one. A miss is confirmed if it goes that way, and beyond an
allowance for the model's own error. The model predicts a step's median outcome, so on an unchanged system at most half
are confirmed, however noisy it is. Each trial gives one share, and Student's t compares their mean with a half.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import stdtr
from torch import Tensor

from twbr_rllib.diagnose.assessor import Assessor, Fit
from twbr_rllib.diagnose.trials import FEWEST_TRIALS, SHORTEST_TRIAL, Trials, trials_of
from twbr_rllib.mismatch.ensemble import rms
from twbr_rllib.records.transitions import Transitions

LEVEL = 0.025  # of each of the two tests
FEWEST_ONLINE_ROWS = FEWEST_TRIALS * SHORTEST_TRIAL
FEWEST_OFFLINE_ROWS = 1000
NO_SHIFT_SHARE = 0.5

# Allowances are multiples of the networks' disagreement. Past the offline data, they all fall short of a reward alike.
_DYNAMICS_FACTOR, _REWARD_FACTOR = 2.0, 4.0
_LEAST_DOUBT = 0.01  # in standard deviations of the outcome
_LARGEST_WEIGHT = 100.0
_LEAST_SCATTER = 0.02  # a few equal shares do not show that shares never vary
_FITTED_ROWS = 4096
_TRIAL_ROWS = 2048


@dataclass(frozen=True)
class Finding:
    shares: NDArray[np.float64]  # of confirmed misses, in each tested trial
    p_value: float

    @property
    def shifted(self) -> bool:
        return self.p_value <= LEVEL


@dataclass(frozen=True)
class ShiftTest:
    trials: Trials  # the tested ones; those before them only predict
    dynamics: Finding
    reward: Finding
    dimensions: list[Finding]  # with p-values corrected for their number, and none below that of `dynamics`


def why_untestable(offline: Transitions, online: Transitions) -> str | None:
    for name, rows, fewest in (("online", online, FEWEST_ONLINE_ROWS), ("offline", offline, FEWEST_OFFLINE_ROWS)):
        if len(rows) < fewest:
            return f"the test needs {fewest:,} {name} rows, and there are {len(rows):,}"
    return None


def run_shift_test(assessor: Assessor, online: Transitions) -> ShiftTest:
    trials, rng, tallies = trials_of(online), np.random.default_rng(0), []
    teachers, *rounds = np.array_split(np.arange(len(trials)), FEWEST_TRIALS)
    for numbers in rounds:
        earlier = assessor.pack(_thinned(online[: trials.starts[numbers[0]]], _FITTED_ROWS))
        fit = assessor.fit(earlier, torch.ones(len(earlier)))
        for number in numbers:
            tallies.append(
                _tally(fit, _thinned(online[trials.starts[number] : trials.stops[number]], _TRIAL_ROWS), rng)
            )
    confirmed, total = torch.stack(tallies, dim=1).double().numpy()
    dynamics = finding_of(confirmed[:, :-1].sum(axis=1) / total[:, :-1].sum(axis=1))
    *dimensions, reward = map(finding_of, (confirmed / total).T)
    corrected = holm(np.array([one.p_value for one in dimensions])).clip(min=dynamics.p_value)
    dimensions = [Finding(one.shares, p_value) for one, p_value in zip(dimensions, corrected.tolist(), strict=True)]
    tested = Trials(trials.starts[len(teachers) :], trials.stops[len(teachers) :], trials.whole_episodes)
    return ShiftTest(tested, dynamics, reward, dimensions)


def finding_of(shares: NDArray[np.float64]) -> Finding:
    error = max(float(shares.std(ddof=1)), _LEAST_SCATTER) / len(shares) ** 0.5
    return Finding(shares, float(stdtr(len(shares) - 1, (NO_SHIFT_SHARE - shares.mean()) / error)))


def holm(p_values: NDArray[np.float64]) -> NDArray[np.float64]:
    order, corrected = p_values.argsort(), np.empty_like(p_values)
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return corrected.clip(max=1)


def _thinned(rows: Transitions, most: int) -> Transitions:
    return rows[:: -(-len(rows) // most)]


def _tally(fit: Fit, steps: Transitions, rng: np.random.Generator) -> Tensor:
    """The weight of the confirmed misses, and of all: [2, O + 1]. The larger a predicted miss, the more it weighs."""
    assessor, model = fit.assessor, fit.assessor.model
    # Each step is set against a random offline row's system, so mixed data counts as shifted if much of it is.
    episodes = assessor.episodes_of(rng.integers(len(assessor.offline), size=len(steps)))
    rows, scores = assessor.pack(steps), fit.score(steps, episodes)
    members = assessor.members(rows, episodes)
    misses = model.outcomes(rows) - members.mean(dim=0)
    misses[:, -1] = model.reward_misses(misses)
    predicted = torch.cat([scores.by_dimension, scores.reward.change[:, None] / model.outcome_std[-1]], dim=1)
    allowance = _allowance(members, scores.dynamics.gap)
    weights = (predicted / allowance).square().clamp(1e-6, _LARGEST_WEIGHT)
    return torch.stack([(weights * (misses * predicted.sign() > allowance)).sum(dim=0), weights.sum(dim=0)])


def _allowance(members: Tensor, dynamics_gap: Tensor) -> Tensor:
    """Another next state may earn another reward by the same rule, so the reward's allowance grows with that gap."""
    disagreement = members.std(dim=0)
    doubt = disagreement.maximum(rms(disagreement)[:, None]).clamp(min=_LEAST_DOUBT)
    return torch.cat([_DYNAMICS_FACTOR * doubt[:, :-1], _REWARD_FACTOR * doubt[:, -1:] + dynamics_gap[:, None]], dim=1)
