"""From a row's mismatch to its replay weight."""

from torch import Tensor


def hard_weights(mismatch: Tensor, *, threshold: float) -> Tensor:
    """Equation 3: 1 within the threshold, and 0 past it or where the score is NaN. Shapes: [N] -> [N]."""
    return (mismatch <= threshold).to(mismatch.dtype)
