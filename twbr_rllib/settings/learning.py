"""Settings of the deep learner."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from twbr_rllib.settings.base import Section


class NetworkSettings(Section):
    hidden: tuple[PositiveInt, ...] = Field((128, 128), min_length=1)
    """The hidden layers of the actor and of each critic."""
    critics: PositiveInt = 2
    """The number of critics. Targets use their minimum."""


class LearnerSettings(Section):
    update_ratio: PositiveFloat = 1.0
    """Critic updates for each step on the target."""
    batch_size: int = Field(256, ge=2)
    """Rows in an update, online and offline together."""
    discount: float = Field(0.99, ge=0, lt=1)
    """The critics' discount."""
    reward_scale: PositiveFloat = 0.1
    """Multiplies the rewards that the critics learn from. Reported returns are not scaled."""
    critic_step_size: PositiveFloat = 5e-4
    """Adam's step size for the critics."""
    actor_step_size: PositiveFloat = 3e-4
    """Adam's step size for the actor."""
    actor_every: PositiveInt = 2
    """Critic updates for each actor update."""
    polyak: float = Field(0.01, gt=0, le=1)
    """How far the target critics move toward the critics in an update."""
    critic_warmup: NonNegativeInt = 1000
    """Updates in which only the critics learn, before the actor starts to."""
    step: Literal["fast", "reference"] = "fast"
    """The update step: `fast` has a hand-derived backward pass, and `reference` is plain autograd."""


class PretrainSettings(Section):
    seed: NonNegativeInt = 0
    """The priors' own seed. Runs that share it share one set of priors, trained once."""
    cloning_updates: NonNegativeInt = 4000
    """Updates of the cloned policy."""
    offline_updates: NonNegativeInt = 12000
    """Updates of the offline actor-critic, which starts from the cloned policy and is held near it."""
    value_weight: PositiveFloat = 2.5
    """TD3+BC's α: the weight of the critics' value beside cloning."""
    action_noise: float = Field(0.3, ge=0.01, le=2)
    """The standard deviation of the trained priors' noise, before the tanh. They are evaluated with it."""


class ReplaySettings(Section):
    weighting: Literal["hard", "uniform", "none"] = "hard"
    """Which offline rows are replayed: those within the threshold (`hard`), all (`uniform`), or `none`."""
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
