"""The default estimator: the paper's equation 2, on the features of an ensemble that knows the offline dynamics.

The ensemble stays frozen. What it misses on the online rows is regressed on its features, in closed form: the fit is
the gap, and the fit's standard error is the spread. A score depends on (s, a) and the row's episode, never on s', so a
stochastic task keeps its rare outcomes.
"""

import torch
from torch import Tensor

from twbr_rllib.mismatch.model import DynamicsModel, Prediction
from twbr_rllib.mismatch.protocol import Evidence, Mismatch, RewardShift
from twbr_rllib.mismatch.regression import Posterior, regress, regress_robustly, rms
from twbr_rllib.mismatch.sources import CODE_SIZE
from twbr_rllib.nets.rows import PackedRows

# Before any online row, the spread is about this large. It widens for a shift that is plainly larger.
_PRIOR_SHIFT = 0.1
_DOUBT_FACTOR = 2.0  # the ensemble misses by about this multiple of its members' disagreement
_LEAST_NOISE = 0.1  # as a share of the prior; no regression on these features fits a shift more closely
_WIDEST_REWARD_PRIOR = 3.0  # a wider one would drown in the rounding of single precision
_ROWS_A_PASS = 16384
_CODE_ROWS = 2048
_CODE_STEPS = 5
_CODE_PROBE = 0.1


class EnsembleEstimator:
    def __init__(self, model: DynamicsModel) -> None:
        self._model = model

    def fit(self, evidence: Evidence) -> None:
        model, online = self._model, evidence.online
        self._code = target_code(model, online, evidence.recency)
        predicted = model.predict(model.inputs(online, self._code))
        misses = model.outcomes(online) - predicted.outcomes
        self._dynamics = fit_dynamics(model, predicted, misses[:, :-1], evidence.recency)
        self._reward = fit_reward(model, predicted, model.reward_misses(misses), evidence.recency)

    def score(self, evidence: Evidence) -> Mismatch:
        rows, episodes = evidence.offline, evidence.episodes
        passes = (slice(start, start + _ROWS_A_PASS) for start in range(0, len(rows), _ROWS_A_PASS))
        parts = [self._score(rows[part], episodes[part]) for part in passes]
        by_dimension, spread, reward, reward_spread = map(torch.cat, zip(*parts, strict=True))
        reward_shift = RewardShift(reward.abs(), reward_spread, reward * self._model.outcome_std[-1])
        return Mismatch(rms(by_dimension), spread, by_dimension, reward_shift)

    def _score(self, rows: PackedRows, episodes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The shift of the next state and its spread, and then those of the reward."""
        model = self._model
        on_target = model.predict(model.inputs(rows, self._code))
        features = on_target.features
        state, reward = self._dynamics.mean(features), self._reward.mean(features)[:, 0]
        if model.has_sources:
            between = on_target.outcomes - model.predict(model.inputs(rows, model.codes[episodes])).outcomes
            state, reward = state + between[:, :-1], reward + model.reward_misses(between)
        return state, self._dynamics.std(features), reward, self._reward.std(features)


def fit_dynamics(model: DynamicsModel, predicted: Prediction, misses: Tensor, counts: Tensor) -> Posterior:
    """A row that the ensemble doubts counts for little: its miss may be the model's own, and no shift."""
    doubt = _DOUBT_FACTOR * predicted.doubt
    prior = max(_PRIOR_SHIFT, float((rms(misses) - doubt.clamp(min=model.state_error)).median()))
    variances = max(_LEAST_NOISE * prior, float(model.state_error) / 2) ** 2 + doubt.square()
    return regress_robustly(predicted.features, misses, variances, counts, prior_std=prior)


def fit_reward(model: DynamicsModel, predicted: Prediction, misses: Tensor, counts: Tensor) -> Posterior:
    """By least squares: a robust fit would overlook a sparse reward that has moved."""
    doubt = (_DOUBT_FACTOR * predicted.doubt).square()
    usual = doubt + model.reward_error**2 + (_LEAST_NOISE * _PRIOR_SHIFT) ** 2
    excess = (counts / usual) @ (misses.square() - usual) / (counts / usual).sum()
    prior = float(excess.clamp(_PRIOR_SHIFT**2, _WIDEST_REWARD_PRIOR**2).sqrt())
    # A wholly new reward may still be easy to fit, so its noise is capped. What the fit leaves widens the spread below.
    variances = doubt + model.reward_error**2 + (_LEAST_NOISE * min(prior, 1.0)) ** 2
    posterior = regress(predicted.features, misses[:, None], counts / variances, prior_std=prior)
    left = misses - posterior.mean(predicted.features)[:, 0]
    overconfidence = (counts @ (left.square() / variances) / counts.sum()).sqrt().clamp(min=1)
    return Posterior(posterior.coefficients, overconfidence * posterior.whitening)


def target_code(model: DynamicsModel, online: PackedRows, counts: Tensor) -> Tensor:
    """The code, within the sources' range, that best explains the online rows. By robust Gauss-Newton steps."""
    code = model.codes.new_zeros(CODE_SIZE)
    if not model.has_sources:
        return code
    every = slice(None, None, len(online) // _CODE_ROWS + 1)
    rows, counts, identity = online[every], counts[every], torch.eye(CODE_SIZE, device=code.device)
    for _ in range(_CODE_STEPS):
        here, *probed = (model.mean(model.inputs(rows, at)) for at in (code, *(code + _CODE_PROBE * identity)))
        slopes, misses = (torch.stack(probed) - here) / _CODE_PROBE, model.outcomes(rows) - here
        slopes *= model.codes.any(dim=0)[:, None, None]
        weighted = (slopes * (counts / (rms(misses).square() + model.state_error**2 + 1e-6))[:, None]).flatten(1)
        step = torch.linalg.solve(weighted @ slopes.flatten(1).T + identity, weighted @ misses.flatten())
        code = (code + step).clamp(*model.codes.aminmax(dim=0))
    return code
