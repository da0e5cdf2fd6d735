"""Bayesian linear regression: the ridge estimate and the confidence radius of the paper's equation 2."""

from typing import NamedTuple

import torch
from torch import Tensor

from twbr_rllib.mismatch.protocol import EstimateError

_REWEIGHINGS = 3


class Posterior(NamedTuple):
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


def regress(features: Tensor, targets: Tensor, precisions: Tensor, *, prior_std: float) -> Posterior:
    """Each row's noise has its own precision. Shapes: [N, F], [N, D], [N]."""
    weighted = features * precisions[:, None]
    identity = torch.eye(features.shape[1], dtype=torch.float64, device=features.device)
    factor, failed = torch.linalg.cholesky_ex((weighted.T @ features).double() + identity / prior_std**2)
    coefficients = torch.cholesky_solve((weighted.T @ targets).double(), factor)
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
