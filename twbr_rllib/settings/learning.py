"""Settings of the deep learner."""

from typing import ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from twbr_rllib.settings.limits import (
    MAX_BATCH_ROWS,
    MAX_CUTOFF,
    MAX_MEMBERS,
    MAX_STEPS,
    Layers,
    Seed,
)
from twbr_rllib.settings.schema import Section
from twbr_rllib.settings.transfer import Choice, Options


class NetworkSettings(Section):
    hidden: Layers = (128, 128)
    """The width of each hidden layer, in the actor and in each critic."""
    critics: int = Field(2, gt=0, le=MAX_MEMBERS)
    """The number of critics. Targets use their minimum."""


class EntropySettings(Section):
    temperature: NonNegativeFloat = 0.0
    """The weight of SAC's entropy bonus, in unscaled reward. At 0 there is none."""
    target: float | None = Field(None, lt=0.69)  # a uniform action's entropy is ln 2
    """Tune the temperature until the entropy for each action dimension is this. Unset: it stays as it is."""
    in_targets: bool = True
    """The bonus enters the Bellman targets, as well as the actor's loss."""


class LossTermSettings(Choice):
    BUILT_IN: ClassVar[Options] = {}

    type: str
    """Your module:object, which adds to the critics' or the actor's loss. See docs/loss-terms.md."""


class LearnerSettings(Section):
    update_ratio: float = Field(1.0, ge=0, le=10_000)
    """Gradient updates of the critics for each step on the target. At 0 nothing is learnt, and the prior stays."""
    batch_size: int = Field(256, ge=2, le=MAX_BATCH_ROWS)
    """Rows in an update, online and offline together."""
    discount: float = Field(0.99, ge=0, lt=1)
    """The discount factor that the critics learn with. It does not affect reported or certified returns."""
    reward_scale: PositiveFloat = 0.1
    """Multiplies the rewards that the critics learn from. Reported returns are not scaled."""
    critic_step_size: PositiveFloat = 1e-3
    """Adam's step size for the critics."""
    actor_step_size: PositiveFloat = 1e-3
    """Adam's step size for the actor."""
    actor_every: int = Field(2, gt=0, le=MAX_CUTOFF)
    """Critic updates for each actor update."""
    polyak: float = Field(0.01, gt=0, le=1)
    """How far the target critics move toward the critics in an update."""
    critic_warmup: int = Field(1000, ge=0, le=MAX_CUTOFF)
    """Updates in which only the critics learn, before the actor starts to."""
    warmup_steps: int = Field(0, ge=0, le=MAX_CUTOFF)
    """Steps that the prior, or its noisy copy, plays before the first update. They earn no updates."""
    from_scratch: bool = False
    """The candidate and the critics start from random weights, and not from the prior and its critics."""
    critic_subset: int | None = Field(None, gt=0, le=MAX_MEMBERS)
    """Each target is the minimum of this many random critics, as in REDQ."""
    actor_follows: Literal["lowest", "mean"] | None = None
    """Which of the critics' values the actor raises. Unset: their mean with a `critic_subset`, and else the lowest."""
    entropy: EntropySettings = EntropySettings()
    cloning_weight: NonNegativeFloat = 0.0
    """Adds the squared distance from the replayed offline actions to the actor's loss, times this and the mean |Q|."""
    loss_term: LossTermSettings | None = None
    step: Literal["fast", "reference"] = "fast"
    """The update step: `fast` has a hand-derived backward pass, and `reference` is plain autograd."""

    @property
    def follows_the_mean(self) -> bool:
        return self.actor_follows == "mean" if self.actor_follows else self.critic_subset is not None


class PretrainSettings(Section):
    seed: Seed = 0
    """The priors' own seed. Runs that share it share one set of priors, trained once."""
    cloning_updates: int = Field(4000, ge=0, le=MAX_STEPS)
    """Updates of the cloned policy."""
    offline_updates: int = Field(12000, ge=0, le=MAX_STEPS)
    """Updates of the offline actor-critic, which starts from the cloned policy and is held near it."""
    value_weight: PositiveFloat = 2.5
    """TD3+BC's α: the weight of the critics' value beside cloning."""
    action_noise: float = Field(0.5, ge=0.01, le=2)
    """Exploration noise: the standard deviation, before the tanh, of the priors that are trained on the offline data.
    New policies explore with it. With `gate.deterministic`, policies are tested and deployed without it."""
