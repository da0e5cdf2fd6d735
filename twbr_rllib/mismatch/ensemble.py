"""The default estimator: the paper's equation 2, on the features of an ensemble that knows the offline dynamics.

The ensemble stays frozen. What it misses on the online rows is regressed on its features, in closed form: the fit is
the gap, and the fit's standard error is the spread. A score depends on (s, a) and the row's episode, never on s', so a
stochastic task keeps its rare outcomes.
"""

from __future__ import annotations

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from twbr_rllib.mismatch.protocol import EstimateError, Evidence, Mismatch, RewardShift
from twbr_rllib.mismatch.sources import CODE_SIZE
from twbr_rllib.nets.networks import StackedMLP
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.records.messages import System
from twbr_rllib.settings.transfer import MismatchSettings

# Before any online row, the spread is about this large. It widens for a shift that is plainly larger.
_PRIOR_SHIFT = 0.1
_DOUBT_FACTOR = 2.0  # the ensemble misses by about this multiple of its members' disagreement
_LEAST_NOISE = 0.1  # as a share of the prior; no regression on these features fits a shift more closely
_WIDEST_REWARD_PRIOR = 3.0
_OWN_ERROR = 100.0  # the prior on the reward model's error: so wide that only offline rows limit it
_SCORED_A_PASS = 16384
_CODE_ROWS = 2048
_CODE_STEPS = 5
_CODE_PROBE = 0.1

_PREDICTED_A_PASS = 512
_WEAKER_ACTION = 0.7

_REWEIGHINGS = 3


class EnsembleEstimator:
    def __init__(self, model: DynamicsModel) -> None:
        self._model = model

    def fit(self, evidence: Evidence) -> None:
        model, online = self._model, evidence.online
        self._code = target_code(model, online, evidence.recency)
        predicted = model.predict(model.inputs(online, self._code))
        misses = model.outcomes(online) - predicted.outcomes
        self._dynamics = fit_dynamics(model, predicted, misses[:, :-1], evidence.recency)
        own_error = reward_uncertainty(model, evidence.offline, evidence.episodes)
        self._reward = fit_reward(model, predicted, model.reward_misses(misses), evidence.recency, own_error)

    def score(self, evidence: Evidence) -> Mismatch:
        rows, episodes = evidence.offline, evidence.episodes
        passes = (slice(start, start + _SCORED_A_PASS) for start in range(0, len(rows), _SCORED_A_PASS))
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


def reward_uncertainty(model: DynamicsModel, offline: PackedRows, episodes: Tensor) -> Tensor:
    """The corrections to the model's reward that the offline rows leave open, as a `Posterior.whitening`."""
    every = slice(None, None, len(offline) // _CODE_ROWS + 1)
    features = model.predict(model.inputs(offline[every], model.codes[episodes[every]])).features.double()
    zeros = features.new_zeros(len(features))
    variance = model.reward_error**2 + (_LEAST_NOISE * _PRIOR_SHIFT) ** 2
    return regress(features, zeros[:, None], zeros + 1 / variance, prior_std=_OWN_ERROR).whitening


def fit_reward(
    model: DynamicsModel, predicted: Prediction, misses: Tensor, counts: Tensor, own_error: Tensor | None = None
) -> Posterior:
    """By least squares: a robust fit would overlook a sparse reward that has moved.

    Away from the offline rows a miss may be the model's own. So `own_error` competes with the shift to explain it.
    """
    doubt = (_DOUBT_FACTOR * predicted.doubt).square()
    usual = doubt + model.reward_error**2 + (_LEAST_NOISE * _PRIOR_SHIFT) ** 2
    excess = (counts / usual) @ (misses.square() - usual) / (counts / usual).sum()
    prior = float(excess.clamp(_PRIOR_SHIFT**2, _WIDEST_REWARD_PRIOR**2).sqrt())
    # A wholly new reward may still be easy to fit, so its noise is capped. What the fit leaves widens the spread below.
    variances = doubt + model.reward_error**2 + (_LEAST_NOISE * min(prior, 1.0)) ** 2
    features, size = predicted.features.double(), predicted.features.shape[1]
    basis = torch.eye(size, dtype=torch.float64, device=features.device)
    if own_error is not None:
        basis = torch.cat([basis, own_error / prior], dim=1)
    posterior = regress(features, misses[:, None].double(), counts / variances, prior_std=prior, basis=basis)
    left = misses - (features @ (basis @ posterior.coefficients.double()))[:, 0].float()
    overconfidence = (counts @ (left.square() / variances) / counts.sum()).sqrt().clamp(min=1)
    square_whitening = torch.linalg.qr(posterior.whitening[:size].T, mode="r").R.T
    return Posterior(posterior.coefficients[:size], overconfidence * square_whitening)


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


class Prediction(NamedTuple):
    outcomes: Tensor  # [N, O + 1]
    doubt: Tensor  # [N]; the members' disagreement, which is large at contacts and away from the offline data
    features: Tensor  # [N, F]


def outcomes_of(rows: PackedRows) -> Tensor:
    """The change of state, and the reward. Shapes: [..., O + 1]."""
    return torch.cat([rows.next_observations - rows.observations, rows.rewards[..., None]], dim=-1)


class DynamicsModel(nn.Module):
    """An ensemble that has learned the offline dynamics. Its last hidden layer gives the features φ(s, a).

    It predicts a step's standardised outcome from (s, a) and a code for the system that takes it: see sources.py.
    """

    outcome_mean: Tensor
    outcome_std: Tensor
    codes: Tensor  # of each offline episode
    feature_mean: Tensor
    feature_scale: Tensor
    correction: Tensor  # the same regression as on the target, but on offline rows: the paper's M_off
    reward_slopes: Tensor  # how much of a missed reward follows from a missed next state
    state_error: Tensor  # the median miss on offline rows
    reward_error: Tensor  # the root mean square miss of the reward, given the next state

    def __init__(self, system: System, settings: MismatchSettings, episodes: int) -> None:
        super().__init__()
        self.observation_size = system.observation_size
        inputs, outputs = system.observation_size + system.action_size + CODE_SIZE, system.observation_size + 1
        self.network = StackedMLP((inputs, *settings.hidden, outputs), members=settings.members, activation="silu")
        self.network.requires_grad_(False)
        self.feature_groups = (settings.members * settings.hidden[-1], outputs, 1)
        features = sum(self.feature_groups)
        starts = {
            "outcome_mean": torch.zeros(outputs),
            "outcome_std": torch.ones(outputs),
            "codes": torch.zeros(episodes, CODE_SIZE),
            "feature_mean": torch.zeros(features),
            "feature_scale": torch.ones(features),
            "correction": torch.zeros(features, outputs),
            "reward_slopes": torch.zeros(system.observation_size),
            "state_error": torch.zeros(()),
            "reward_error": torch.zeros(()),
        }
        for name, start in starts.items():
            self.register_buffer(name, start)

    @classmethod
    def restored(cls, system: System, settings: MismatchSettings, state: dict[str, Tensor]) -> Self:
        model = cls(system, settings, len(state["codes"]))
        model.load_state_dict(state)
        return model

    @property
    def has_sources(self) -> bool:
        return bool(self.codes.any())

    def outcomes(self, rows: PackedRows) -> Tensor:
        return (outcomes_of(rows) - self.outcome_mean) / self.outcome_std

    def inputs(self, rows: PackedRows, codes: Tensor) -> Tensor:
        """`codes` holds one code, or one for each row."""
        return torch.cat([rows.state_actions, codes.expand(len(rows), -1)], dim=1)

    def mean(self, inputs: Tensor) -> Tensor:
        """The members' mean outcome, without the correction. Shapes: [N, I] -> [N, O + 1]."""
        return torch.cat([self._run(part)[0].mean(dim=0) for part in inputs.split(_PREDICTED_A_PASS)])

    def predict(self, inputs: Tensor) -> Prediction:
        parts = [self._predict(part) for part in inputs.split(_PREDICTED_A_PASS)]
        return Prediction(*map(torch.cat, zip(*parts, strict=True)))

    def encode(self, observations: Tensor) -> Tensor:
        """The first member's first layer, given the state alone. Shapes: [N, O] -> [N, H]."""
        weight, bias = self.network.layers()[0]
        return functional.silu(observations @ weight[0, : self.observation_size] + bias[0])

    def reward_misses(self, misses: Tensor) -> Tensor:
        """The part of a missed reward that the next state does not explain. Shapes: [N, O + 1] -> [N]."""
        return misses[:, -1] - misses[:, :-1] @ self.reward_slopes

    def _predict(self, inputs: Tensor) -> Prediction:
        by_member, hidden = self._run(inputs)
        outcomes = by_member.mean(dim=0)
        weaker = inputs.clone()
        weaker[:, self.observation_size : -CODE_SIZE] *= _WEAKER_ACTION
        # Another mass or motor mostly rescales what the action does, so that is a feature too.
        action_effect = self.mean(weaker) - outcomes
        features = torch.cat([*hidden, action_effect, torch.ones_like(inputs[:, :1])], dim=1)
        features = features.sub_(self.feature_mean).mul_(self.feature_scale)
        doubt = rms((by_member - outcomes).square().mean(dim=0).sqrt())
        return Prediction(outcomes + features @ self.correction, doubt, features)

    def _run(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Each member's outputs [E, N, O + 1] and last hidden layer [E, N, H]."""
        *hidden_layers, (last_weight, last_bias) = self.network.layers()
        hidden = inputs.expand(self.network.members, -1, -1)
        for weight, bias in hidden_layers:
            hidden = functional.silu(torch.baddbmm(bias, hidden, weight), inplace=True)
        return torch.baddbmm(last_bias, hidden, last_weight), hidden


class Posterior(NamedTuple):
    """Of a Bayesian linear regression: the ridge estimate and the confidence radius of equation 2."""

    coefficients: Tensor  # [F, D]
    whitening: Tensor  # [F, F]; its product with its own transpose is V⁻¹

    def mean(self, features: Tensor) -> Tensor:
        return features @ self.coefficients

    def std(self, features: Tensor) -> Tensor:
        """‖φ‖ in the norm of V⁻¹. Shapes: [N, F] -> [N]."""
        return torch.linalg.vector_norm(features @ self.whitening, dim=1)


def rms(values: Tensor) -> Tensor:
    """Over the last axis."""
    return values.square().mean(dim=-1).sqrt()


def regress(
    features: Tensor, targets: Tensor, precisions: Tensor, *, prior_std: float, basis: Tensor | None = None
) -> Posterior:
    """Each row's noise has its own precision. Shapes: [N, F], [N, D], [N].

    With a `basis` [F, G], it is the regression on `features @ basis`, which costs less than forming those.
    """
    weighted = features * precisions[:, None]
    gram, moments = (weighted.T @ features).double(), (weighted.T @ targets).double()
    if basis is not None:
        gram, moments = basis.T @ gram @ basis, basis.T @ moments
    identity = torch.eye(len(gram), dtype=torch.float64, device=features.device)
    factor, failed = torch.linalg.cholesky_ex(gram + identity / prior_std**2)
    coefficients = torch.cholesky_solve(moments, factor)
    if failed or not coefficients.isfinite().all():
        raise EstimateError("the rows are too far apart in scale for a regression")
    whitening = torch.linalg.solve_triangular(factor.T, identity, upper=True)
    return Posterior(coefficients.float(), whitening.float())


def regress_robustly(
    features: Tensor, targets: Tensor, variances: Tensor, counts: Tensor, *, prior_std: float
) -> Posterior:
    """With heavy-tailed noise: a row that the fit misses, such as a contact one step early, counts for less.

    Shapes: [N, F], [N, D], [N], [N].
    """
    posterior = regress(features, targets, counts / variances, prior_std=prior_std)
    for _ in range(_REWEIGHINGS):
        misses = rms(targets - posterior.mean(features))
        posterior = regress(features, targets, counts / (variances + misses.square()), prior_std=prior_std)
    return posterior
