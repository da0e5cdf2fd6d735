"""Settings of the linear learner."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from twbr_rllib.settings.schema import Section


class LinearSettings(Section):
    enabled: bool = False
    """Use the linear learner in place of the deep one, as `twbr_linear` and its baselines do."""
    features: str | None = None
    """A `module:function` of (observations, actions) that gives features. Unset: a test bed's own, or one-hot."""
    state_features: str | None = None
    """A `module:function` of observations: what the dynamics models predict. Unset: all actions' features together."""
    actions: tuple[tuple[float, ...], ...] = ()
    """The actions to choose from, where the action space is a Box."""
    radius: Literal["scaled", "certified"] = "scaled"
    """`certified` bounds the mismatch with chance 1 - `linear.delta`, and needs much data. `scaled` is a heuristic."""
    radius_scale: float = Field(0.05, ge=0, le=1)
    """The share of the certified radius that `scaled` uses."""
    delta: float = Field(0.05, gt=0, lt=1)
    """The chance that the certified mismatch is ever too low."""
    parameter_norm: PositiveFloat | None = None
    """A bound on the spectral norm of either dynamics' parameter. Unset: the root of the number of features."""
    model_ridge: PositiveFloat = 1.0
    """The ridge of the dynamics models."""
    reward_bound: PositiveFloat | None = None
    """The largest absolute reward. With it, the rewards' mismatch, as a share of this, must pass the threshold too."""
    refresh: Literal["schedule", "minibatch"] = "schedule"
    """Score all offline rows every `replay.refresh_every` steps, or a fresh `minibatch` for each regression."""
    batch_rows: int = Field(4096, gt=0, le=10**7)
    """Offline rows in that minibatch. They are weighted to stand for the whole dataset."""
    target: Literal["control", "evaluation"] = "control"
    """The critic's target: the best action's value (`control`), or the candidate's own (`evaluation`)."""
    critic_ridge: PositiveFloat = 1e-3
    """The ridge of the critic's regression."""
    step_size: float = Field(0.5, gt=0, le=1)
    """How far a policy step moves the candidate's logits toward the KL-regularised optimum."""
    exploration: float = Field(0.05, ge=0, le=1)
    """The chance of a uniformly random action, in the trained priors and in every candidate."""

    @field_validator("actions", mode="before")
    @classmethod
    def _accept_bare_numbers(cls, value: Any) -> Any:
        if not isinstance(value, list | tuple):
            return value
        return [[action] if isinstance(action, int | float) else action for action in value]

    @model_validator(mode="after")
    def _check(self) -> Self:
        changed = [name for name, field in type(self).model_fields.items() if getattr(self, name) != field.default]
        if changed and not self.enabled:
            raise ValueError(f"{changed[0]} is for the linear learner; remove it, or set method to twbr_linear")
        if self.features is None and (self.state_features or self.actions):
            raise ValueError("state_features and actions go with your own feature map; set linear.features too")
        if self.radius == "certified" and "radius_scale" in changed:
            raise ValueError("the certified radius is never scaled; remove radius_scale, or set radius to scaled")
        return self
