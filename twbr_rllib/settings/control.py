"""Settings of the controller."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from twbr_rllib.settings.gate import GateSettings, ScreenSettings, Slack, WatchSettings
from twbr_rllib.settings.limits import (
    MAX_CUTOFF,
    MAX_EPISODES,
)
from twbr_rllib.settings.schema import Section

_Factor = Annotated[float, Field(gt=0, le=1000)]
ByRegime = tuple[_Factor, _Factor, _Factor, _Factor]


class PriorChoiceSettings(Section):
    episodes: int = Field(4, ge=2, le=MAX_EPISODES)
    """Episodes of each prior before anything is deployed."""
    share: float = Field(0.25, ge=0, le=1)
    """Priors that are too close to call get more episodes, until all of theirs make up this share of the budget."""
    margin: Slack | None = None
    """Priors closer than this are equally good: a return, or a percentage. Unset: `gate.epsilon`."""
    delta_share: float = Field(0.5, gt=0, lt=1)
    """The share of `gate.delta` that the priors' bounds spend, where they set the bar. The gates spend the rest."""
    fixed: str | None = None
    """Deploy this prior and anchor to it, whichever is best. The best still sets the floor."""
    blend: Literal["none", "mixture", "product"] = "none"
    """Anchor to a `mixture` or a `product` of all priors, weighted by a logistic score, instead of the chosen one."""
    sharpness: PositiveFloat = 1.0
    """That score's log-odds for each margin by which one prior's lower bound leads another's."""


class KlSettings(Section):
    weight: NonNegativeFloat = 0.02
    """How strongly the policy in training is held near its anchor: the weight of the KL penalty at the start, against
    scaled rewards. If you set it, `learner.reward_scale` is not derived."""
    decay: float = Field(0.1, gt=0, le=1)
    """The weight decays geometrically, to this share of itself at the end of the budget."""
    anchor: Literal["prior", "moving"] = "prior"
    """The KL term pulls toward the `prior`, as in the paper, or toward the last policy that played well (`moving`)."""
    max_weight: PositiveFloat = 1.0
    """Regimes and setbacks never raise the weight past this."""


class SetbackSettings(Section):
    kl: float = Field(2.0, ge=1)
    """Multiplies the KL weight after a harmful candidate, a change of prior or a drift alarm."""
    threshold: float = Field(0.8, gt=0, le=1)
    """Multiplies the threshold after a harmful candidate or a drift alarm. The offline mass ramps in again too."""
    half_life: float = Field(0.1, gt=0, le=1)
    """The share of the budget in which half of a setback's effect wears off."""


class RegimeSettings(Section):
    enabled: bool = True
    """Adapt learning to the regime: I and II have a trained prior, III and IV a cloned one; I and III high overlap."""
    cloned: tuple[str, ...] = ("cloned",)
    """The priors that count as cloned."""
    min_overlap: float = Field(0.5, gt=0, lt=1)
    """Overlap is high when this share of the offline rows is within `replay.threshold`."""
    hysteresis: float = Field(0.1, ge=0, lt=0.5)
    """How far the overlap must cross `min_overlap` for the regime to change."""
    kl: ByRegime = (1.0, 1.0, 1.0, 1.0)
    """Multiplies the KL weight in regimes I to IV."""
    threshold: ByRegime = (1.1, 0.9, 1.0, 0.8)
    """Multiplies the threshold in regimes I to IV."""
    offline_mass: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (1.0, 1.0, 1.0, 0.8)
    """Multiplies the offline mass in regimes I to IV. At 0 the data only anchors the policy."""
    update_ratio: ByRegime = (1.0, 1.0, 1.0, 1.0)
    """Multiplies the update ratio in regimes I to IV."""
    step_size: ByRegime = (1.0, 1.0, 1.0, 1.0)
    """Multiplies the actor's step size in regimes I to IV."""
    exploration: ByRegime = (1.0, 1.8, 1.0, 1.8)
    """Multiplies the anchor's action noise in regimes I to IV."""
    gate_frequency: ByRegime = (1.0, 1.0, 1.0, 1.25)
    """Divides the steps between gates in regimes I to IV. `gate.share` still holds."""
    coupling: NonNegativeFloat = 0.0
    """The KL weight is multiplied by 1 + coupling × (1 - transferability), where transferability is the overlap."""

    @model_validator(mode="after")
    def _can_change(self) -> Self:
        if not self.hysteresis < self.min_overlap <= 1 - self.hysteresis:
            raise ValueError(
                "min_overlap is within hysteresis of 0 or 1, so a regime could never end; lower hysteresis"
            )
        return self


class CollectSettings(Section):
    steps: int | None = Field(None, gt=0, le=MAX_CUTOFF)
    """An iteration collects whole episodes up to this many steps. Unset: one full episode, or 1% of the budget."""
    episodes: int = Field(1, gt=0, le=MAX_EPISODES)
    """Episodes collected side by side. Set it to the number of rollout workers to keep them all busy."""


class AuditSettings(Section):
    episodes: int | None = Field(None, ge=0, le=MAX_EPISODES)
    """Episodes of each prior and deployed policy, outside the budget. Unset: 5 on a shipped simulator, 0 on yours."""
    confirm_episodes: int = Field(5, ge=2, le=MAX_EPISODES)
    """Fresh episodes of a policy whose audit falls below the floor, and of the best prior, to confirm that."""
    end_episodes: int | None = Field(None, gt=0, le=MAX_EPISODES)
    """In place of `episodes` for the two ends of the curve: each prior, and the last policy."""
    worst_episodes: int = Field(0, ge=0, le=MAX_EPISODES)
    """Fresh episodes, when the run ends, of its worst deployed policy and of the priors that may be the best."""
    deterministic: bool = False
    """Audit each policy's noise-free action, as benchmarks do, though the policy may be deployed with noise."""


class ControlSettings(Section):
    """The keys of a run that decide what is deployed."""

    gate: GateSettings = GateSettings()
    screen: ScreenSettings = ScreenSettings()
    watch: WatchSettings = WatchSettings()
    prior_choice: PriorChoiceSettings = PriorChoiceSettings()
    kl: KlSettings = KlSettings()
    setback: SetbackSettings = SetbackSettings()
    regimes: RegimeSettings = RegimeSettings()
    collect: CollectSettings = CollectSettings()
    audit: AuditSettings = AuditSettings()
