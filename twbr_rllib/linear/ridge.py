"""Ridge regression that takes one row at a time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(eq=False)
class RidgeModel:
    """Predicts m targets from d features. Leading axes, if any, hold independent models."""

    ridge: float
    inverse: Array  # [..., d, d], of the Gram matrix V
    parameters: Array  # [..., d, m]
    information: Array  # [...], logdet(V / ridge)

    @classmethod
    def fit(cls, features: Array, targets: Array, counts: Array, *, ridge: float) -> Self:
        """From rows that each occur `counts` times. Shapes: [..., N, d], [..., N, m], [..., N]."""
        weighted = features.mT * counts[..., None, :]
        gram = weighted @ features + ridge * np.eye(features.shape[-1])
        inverse = np.asarray(np.linalg.inv(gram), np.float64)
        return cls(ridge, inverse, inverse @ (weighted @ targets), np.linalg.slogdet(gram / ridge).logabsdet)

    def update(self, feature: Array, target: Array, count: float = 1.0) -> None:
        """Sherman-Morrison, in O(d² + dm). A count of -1 takes a row back. Shapes: [..., d], [..., m]."""
        row = feature[..., None, :]
        direction = self.inverse @ row.mT
        growth = 1 + count * (row @ direction)
        gain = direction * (count / growth)
        self.inverse -= gain * direction.mT
        self.parameters += gain * (target[..., None, :] - row @ self.parameters)
        self.information = self.information + np.log(growth[..., 0, 0])

    def width(self, features: Array) -> Array:
        """The norm of each row under the inverse Gram matrix. Shapes: [..., N, d] -> [..., N]."""
        return np.sqrt(np.vecdot(features @ self.inverse, features))
