"""Settings that decide which offline rows are replayed."""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from twbr_rllib.settings.base import Section


class WeightSettings(Section):
    """`replay.weight: hard` is short for `{type: hard}`."""

    type: Literal["hard", "uniform", "none"] = "hard"
    """Which offline rows are replayed: those within the threshold (`hard`), all (`uniform`), or `none`."""

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, value: Any) -> Any:
        return {"type": value} if isinstance(value, str) else value


class ReplaySettings(Section):
    weight: WeightSettings = WeightSettings()
    threshold: PositiveFloat = 0.08
    """The largest mismatch that is admitted, in standard deviations of the one-step change."""
    mass: NonNegativeFloat = 1.0
    """The weight of the offline term in the critic's loss. At 1, with every row admitted, half a batch is offline."""
    ramp_steps: NonNegativeInt = 1000
    """Steps of learning over which the offline mass rises from zero."""
    refresh_every: PositiveInt = 1000
    """Steps on the target between refreshes, each of which draws a new pool of offline rows and scores it."""
    pool_rows: PositiveInt = 16384
    """Offline rows in that pool, so that a refresh costs the same for a dataset of any size."""


class MismatchSettings(Section):
    members: int = Field(4, ge=2)
    """Networks in the dynamics ensemble."""
    hidden: tuple[PositiveInt, ...] = Field((128, 128), min_length=1)
    """The hidden layers of each."""
    batch_size: int = Field(128, ge=2)
    """Rows for each member in an update, half of them online."""
    step_size: PositiveFloat = 2e-3
    """Adam's step size at the start of a refresh. It decays to zero by the end of each."""
    linear_past: PositiveFloat = 0.1
    """The error, in standard deviations, past which the loss grows linearly, so that contacts do not dominate it."""
    pretrain_updates: NonNegativeInt = 4000
    """Updates on the offline rows alone, done once and cached."""
    pretrain_step_size: PositiveFloat = 1e-2
    """Adam's first step size in those updates."""
    updates: PositiveInt = 200
    """Updates for each `replay.refresh_every` new steps on the target."""
