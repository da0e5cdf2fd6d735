"""The `search` key of a sweep file: settings to draw at random, and when to give up on a draw."""

from typing import Any

from pydantic import Field, NonNegativeInt

from twbr_rllib.settings.base import Section


class Asha(Section):
    """Asynchronous successive halving, by Tune's ASHAScheduler."""

    enabled: bool = True
    """Stops a run early when its audited return trails those of the other samples."""
    grace: float = Field(0.25, ge=0.001, lt=1)
    """The share of its budget that every run gets."""
    reduction_factor: int = Field(3, ge=2, le=100)
    """One run in this many goes on at each comparison, and the next comes after this many times the steps."""

    def rungs(self, budget: int) -> tuple[int, ...]:
        """The steps at which runs are compared."""
        shares = (self.grace * self.reduction_factor**power for power in range(10))
        return tuple(round(share * budget) for share in shares if share < 1 and self.enabled)


class Search(Section):
    space: dict[str, Any] = Field(min_length=1)
    """Dotted keys, each with one of Tune's samplers and its arguments, such as `{loguniform: [1e-5, 1e-3]}`."""
    samples: int = Field(10, ge=1, le=10_000)
    """How many sets of values to draw. Each is crossed with the grid and the seeds."""
    seed: NonNegativeInt = 0
    """Seeds the draws, so that the sweep resumes with the same ones."""
    asha: Asha = Asha()
