"""The target's next state, with its uncertainty: Bayesian linear regression, whose prior comes from the old rows.

The features are the state and action themselves, and random cosines of them. So it is a Gaussian process that
extrapolates linearly, which a few episodes under one controller need.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from twbr_rllib.nets.kernels import bind
from twbr_rllib.nets.rows import PackedRows, spread_of
from twbr_rllib.residual.disturbances import Disturbances

_COSINES = 96
_FREQUENCIES = (0.3, 2.0)  # in cycles of about six standard deviations
_LINEAR_STD = 5.0
_CURVATURES = (0.03, 0.1, 0.3, 1.0, 3.0)  # the cosines' prior standard deviation is the likeliest of these
_SHIFTS = (0.03, 0.1, 0.3, 1.0)  # and so is the share by which the old coefficients may have changed
_LEAST_VARIANCE = 1e-6


class Belief(NamedTuple):
    """About the coefficients of each output."""

    mean: Tensor  # [O, F]
    covariance: Tensor  # [O, F, F]


@dataclass(frozen=True)
class Features:
    frequencies: Tensor  # [O + A, M]
    phases: Tensor

    @classmethod
    def draw(cls, inputs: int, generator: torch.Generator) -> Self:
        lowest, highest = map(math.log10, _FREQUENCIES)
        sizes = torch.logspace(lowest, highest, _COSINES) / math.sqrt(inputs)
        phases = 2 * math.pi * torch.rand(_COSINES, generator=generator)
        return cls(sizes * torch.randn(inputs, _COSINES, generator=generator), phases)

    def __call__(self, state_actions: Tensor) -> Tensor:
        """Shapes: [..., O + A] -> [..., F]."""
        cosines = (state_actions @ self.frequencies).add_(self.phases).cos_().mul_(math.sqrt(2 / _COSINES))
        return torch.cat([torch.ones_like(state_actions[..., :1]), state_actions, cosines], dim=-1)

    def times(self, state_actions: Tensor, coefficients: Tensor) -> Tensor:
        """`self(state_actions) @ coefficients`, without ever holding all the features.

        Shapes: [..., O + A] with [F, D], or with [K, F, D] either [K, N, O + A] or the same [N, O + A] for all.
        """
        if coefficients.dim() == 3:
            state_actions = state_actions.expand(len(coefficients), -1, -1)
        plants = coefficients.reshape(-1, *coefficients.shape[-2:])
        inputs = functional.pad(state_actions, (1, 0), value=1).reshape(len(plants), -1, 1 + len(self.frequencies))
        linear, curved = plants.tensor_split([inputs.shape[-1]], dim=1)
        out = inputs.new_empty(*inputs.shape[:2], plants.shape[-1])
        waves, weights = torch.cat([self.phases[None], self.frequencies]), curved * math.sqrt(2 / _COSINES)
        bind("cosine_layer", inputs, waves[None], weights, out)()
        return out.baddbmm_(inputs, linear).view(*state_actions.shape[:-1], out.shape[-1])


@dataclass(frozen=True)
class Dynamics:
    """Of standardised observations, and actions in [-1, 1]."""

    features: Features
    mean: Tensor  # [F, O]; the coefficients of the change of state
    factors: Tensor  # [O, F, F]; each is a square root of its output's covariance
    noise: Tensor  # [O]; the standard deviation of what no coefficients explain
    disturbances: Disturbances

    @classmethod
    def fit(cls, features: Features, old: PackedRows | None, new: PackedRows) -> Self:
        scale = spread_of(_changes(new if old is None else old))
        is_cosine = torch.arange(1 + len(features.frequencies) + _COSINES) > len(features.frequencies)
        variances = [torch.where(is_cosine, each, _LINEAR_STD).double().square() for each in _CURVATURES]
        zeros = torch.zeros(len(scale), len(is_cosine), dtype=torch.float64)
        priors = [Belief(zeros, each.diag().expand(len(scale), -1, -1)) for each in variances]
        if old is not None:
            before, _, chosen = _likeliest(priors, features(old.state_actions), _changes(old) / scale)
            freedom = torch.where(is_cosine, chosen.covariance.diagonal(dim1=1, dim2=2), 1 + before.mean.square())
            priors = [Belief(before.mean, before.covariance + each**2 * freedom.diag_embed()) for each in _SHIFTS]
        belief, variance, _ = _likeliest(priors, features(new.state_actions), _changes(new) / scale)
        noise = variance.sqrt().float() * scale
        disturbances = Disturbances.find(old, new, noise)
        scale = scale.index_fill(0, disturbances.jumping, 0.0)  # whatever seems to foretell a jump does not cause it
        factors = _cholesky(belief.covariance).float() * scale[:, None, None]
        return cls(features, belief.mean.T.float() * scale, factors, noise, disturbances)

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """The coefficients [K, F, O] of that many plants that the rows leave possible."""
        noise = torch.randn(*self.factors.shape[:2], count, generator=generator)
        return self.mean + (self.factors @ noise).permute(2, 1, 0)

    def step(self, observations: Tensor, actions: Tensor, coefficients: Tensor | None = None) -> Tensor:
        """Without noise. With `coefficients` [K, F, O], the rows are [K, N, ...], and each plant takes its own."""
        state_actions = torch.cat([observations, actions], dim=-1)
        return observations + self.features.times(state_actions, self.mean if coefficients is None else coefficients)

    def without_jumps(
        self, observations: Tensor, actions: Tensor, plants: Tensor, generator: torch.Generator
    ) -> Tensor:
        """With noise. Shapes: [K, N, ...] as in `step`."""
        after = self.step(observations, actions, plants).clamp_(-1e3, 1e3)
        return after.addcmul_(self.noise, torch.randn(after.shape, generator=generator))

    def sample(self, observations: Tensor, actions: Tensor, plants: Tensor, generator: torch.Generator) -> Tensor:
        after = self.without_jumps(observations, actions, plants, generator)
        jumped = self.disturbances.draw(observations.flatten(end_dim=1), generator)
        after[..., self.disturbances.jumping] = jumped.unflatten(0, after.shape[:2])
        return after

    def doubt_about_actions(self, rows: PackedRows, generator: torch.Generator) -> float:
        """The standard error of an action's effect in those states, as a share of that effect. Of the least known."""
        plants, doubts = self.draw(16, generator), []
        for nudge in 0.1 * torch.eye(rows.actions.shape[1]):
            more, less = (self.step(rows.observations, rows.actions + each, plants) for each in (nudge, -nudge))
            effects = (more - less) / self.noise
            doubts.append(float((effects.var(dim=0).sum() / effects.mean(dim=0).square().sum()).sqrt()))
        return max(doubts)


def _changes(rows: PackedRows) -> Tensor:
    return rows.next_observations - rows.observations


def _likeliest(priors: Iterable[Belief], features: Tensor, targets: Tensor) -> tuple[Belief, Tensor, Belief]:
    """For each output, under the prior that explains it best: the posterior, the noise's variance, and that prior."""
    features, targets = features.double(), targets.double()
    gram, moments, squares = features.T @ features, targets.T @ features, targets.square().sum(dim=0)
    identity = torch.eye(len(gram), dtype=gram.dtype)

    def squared_misses(mean: Tensor) -> Tensor:
        return squares - 2 * (mean * moments).sum(dim=1) + ((mean @ gram) * mean).sum(dim=1)

    spare_rows = max(len(targets) - len(gram) / 4, len(targets) / 4)  # about a quarter of the features are in use
    ridge = torch.linalg.solve(gram + 0.01 * identity, moments.T).T
    variance = (squared_misses(ridge) / spare_rows).clamp(min=_LEAST_VARIANCE)
    fits, noise = [], variance[:, None, None]
    for prior in priors:
        root = _cholesky(prior.covariance)
        inner = _cholesky(identity + root.mT @ gram @ root / noise)
        pull = root.mT @ (moments - prior.mean @ gram)[..., None] / noise
        step = torch.cholesky_solve(pull, inner)
        surprise = squared_misses(prior.mean) / variance - (pull * step).sum(dim=(1, 2))
        surprise += 2 * inner.diagonal(dim1=1, dim2=2).log().sum(dim=1)
        half = torch.linalg.solve_triangular(inner, root.mT, upper=False)
        fits.append((surprise, prior.mean + (root @ step)[..., 0], half.mT @ half, *prior))
    surprises, *parts = map(torch.stack, zip(*fits, strict=True))
    mean, covariance, *chosen = (part[surprises.argmin(dim=0), torch.arange(len(variance))] for part in parts)
    return Belief(mean, covariance), variance, Belief(*chosen)


def _cholesky(matrices: Tensor) -> Tensor:
    """Rounding can leave a covariance a little short of positive."""
    diagonal = matrices.diagonal(dim1=-2, dim2=-1)
    return torch.linalg.cholesky(matrices + (1e-9 * diagonal + 1e-13 * diagonal.amax(-1, keepdim=True)).diag_embed())
