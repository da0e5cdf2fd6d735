"""The adaptive threshold: it moves toward the neighbour at which the critics' held-out error was lowest."""

from collections.abc import Sequence

TRIALS = (0.5, 1.0, 2.0)  # multiples of the current threshold
_CLEAR_GAIN = 0.02  # a smaller share of the error is noise
_WIDEST = 8.0


def adapted(scale: float, held_out_errors: Sequence[float]) -> float:
    """The next multiple of `replay.threshold`, given the error at each of `TRIALS`. It goes halfway, in logarithms."""
    errors = dict(zip(TRIALS, held_out_errors, strict=True))
    best = min(errors, key=errors.__getitem__)
    if errors[best] < (1 - _CLEAR_GAIN) * errors[1.0]:
        return min(max(scale * best**0.5, 1 / _WIDEST), _WIDEST)
    return scale
