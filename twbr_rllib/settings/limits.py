"""The largest value of each kind of size. Each lies well above real use, so that a slip is refused before any work."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

from pydantic import Field

MAX_STEPS = 10**8  # on the target; also the most updates in one phase of training
MAX_CUTOFF = 10**12  # of a number that is only compared with a count, so that a large one means "never" or "all"
MAX_EPISODES = 10**4  # that are played for one measurement, or side by side
MAX_BATCH_ROWS = 2**16
MAX_MEMBERS = 100  # networks in an ensemble
MAX_WEIGHTS = 2 * 10**8  # in an ensemble's hidden layers
MAX_ACTIVATIONS = 10**9  # of those layers, for one batch

Seed = Annotated[int, Field(ge=0, le=2**63 - 1)]
Layers = Annotated[tuple[Annotated[int, Field(gt=0, le=2**14)], ...], Field(min_length=1, max_length=32)]


def require_fit(hidden: Sequence[int], members: int, batch_size: int, *, keys: tuple[str, str, str]) -> None:
    """Sizes that are each within their limit can still multiply to more than any machine holds."""
    weights = members * sum(inputs * outputs for inputs, outputs in pairwise(hidden))
    if weights > MAX_WEIGHTS:
        raise ValueError(
            f"`{keys[0]}` and `{keys[1]}` give {weights:,} weights, and the limit is {MAX_WEIGHTS:,}. Lower one"
        )
    if (activations := members * batch_size * sum(hidden)) > MAX_ACTIVATIONS:
        raise ValueError(
            f"`{keys[0]}`, `{keys[1]}` and `{keys[2]}` give {activations:,} activations in one update, and the limit "
            f"is {MAX_ACTIVATIONS:,}. Lower one"
        )
