"""Settings of a correction on top of the prior, and the limits that it must keep."""

from numbers import Real
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field, PositiveFloat, field_validator, model_validator

from twbr_rllib.settings.limits import MAX_BATCH_ROWS, Layers
from twbr_rllib.settings.schema import Section


def _check_ends(ends: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    low, high = ends
    if low is None and high is None:
        raise ValueError("give [lowest, highest], with null for at most one of them")
    if low is not None and high is not None and low >= high:
        raise ValueError(f"give [lowest, highest], with the lowest below the highest, not {list(ends)}")
    return ends


Ends = Annotated[tuple[float | None, float | None], AfterValidator(_check_ends)]


class LimitSettings(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    observations: dict[str, Ends] = Field({})
    """[lowest, highest] for an observation, by its column's name or its index from 0, in your units. null leaves a side
    open. An episode that crosses a limit ends there, as a failure."""
    action_change: tuple[PositiveFloat, ...] | None = Field(None, min_length=1)
    """The most that an action may move in one step, in your units: one number, or one for each action."""
    shield: bool = True
    """The prior takes over whenever the learned dynamics say that a correction could lead past a limit."""

    @field_validator("action_change", mode="before")
    @classmethod
    def _accept_one_number(cls, value: Any) -> Any:
        return [value] if isinstance(value, Real | str) else value

    @property
    def are_declared(self) -> bool:
        return bool(self.observations or self.action_change)

    @property
    def is_shielded(self) -> bool:
        return self.shield and bool(self.observations)


class ResidualSettings(Section):
    enabled: bool | None = None
    """Learn a correction to the prior's command, and not a copy of the prior. Unset: yes, if there are `limits` or a
    prior that twbr did not train."""
    reach: float = Field(0.3, gt=0, le=2)
    """The largest correction at first, as a share of half the action range. It grows while trials go well."""
    max_reach: float = Field(2.0, gt=0, le=2)
    """It never grows past this. At 2 a correction can move any command to any action."""
    move_cost: float = Field(0.04, ge=0)
    """What the learner pays for moving the actions as far in a step as the logged ones moved, in standard deviations
    of the reward. It spares the actuator, and is no part of any reported return."""
    hidden: Layers | None = None
    """The hidden layers of the correction and its critics. Unset: `networks.hidden`, but none wider than 64."""
    batch_size: int | None = Field(None, ge=2, le=MAX_BATCH_ROWS)
    """Rows in one of its updates. Unset: `learner.batch_size`, but at most 128."""
    model_updates: float = Field(7.0, ge=0, le=1000)
    """Further updates for each one of `learner.update_ratio`, while the learned dynamics predict unseen steps well."""

    @model_validator(mode="before")
    @classmethod
    def _accept_a_switch(cls, value: Any) -> Any:
        return {"enabled": value} if isinstance(value, bool) else value

    @property
    def first_reach(self) -> float:
        return min(self.reach, self.max_reach)
