"""Settings that decide which offline rows are replayed."""

from typing import Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, model_validator

from twbr_rllib.settings.limits import (
    MAX_BATCH_ROWS,
    MAX_CUTOFF,
    MAX_MEMBERS,
    MAX_STEPS,
    Layers,
)
from twbr_rllib.settings.plugins import did_you_mean, name_class
from twbr_rllib.settings.schema import Section

DEFAULT_TEMPERATURE = 10.0

Options = dict[str, tuple[str, ...]]  # the names that each built-in part accepts


class Choice(Section):
    """A built-in part, or the user's own `module:object`, with its options. A bare name is short for `{type: name}`."""

    model_config = ConfigDict(extra="allow")
    BUILT_IN: ClassVar[Options]

    type: str

    @property
    def is_users_own(self) -> bool:
        return ":" in self.type

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments that the part is built with."""
        declared = {name: value for name, value in vars(self).items() if name != "type" and value is not None}
        return declared | (self.model_extra or {})

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, value: Any) -> Any:
        if isinstance(value, str | type):
            value = {"type": value}
        if isinstance(value, dict) and isinstance(value.get("type"), type):
            return value | {"type": name_class(value["type"])}
        return value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.is_users_own:
            return self
        if self.type not in self.BUILT_IN:
            hint = did_you_mean(self.type, self.BUILT_IN)
            names = ", ".join([*self.BUILT_IN, "or module:object"]).removeprefix("or ")
            raise ValueError(f"there is no `{self.type}`.{hint} Give {names}")
        allowed = self.BUILT_IN[self.type]
        for option in sorted(self.options.keys() - allowed):
            way_out = f"Its options are {', '.join(allowed)}" if allowed else "Remove it"
            raise ValueError(f"`{self.type}` has no option `{option}`. {way_out}")
        return self


class WeightSettings(Choice):
    BUILT_IN: ClassVar[Options] = {
        "hard": (),
        "soft": ("temperature",),
        "clipped": ("temperature",),
        "uniform": (),
        "none": (),
    }

    type: str = "hard"
    """A row's weight: `hard` (1 within the threshold), `soft`, `clipped`, `uniform`, `none`, or your module:object."""
    temperature: PositiveFloat | None = None
    """`soft` is exp(-temperature × mismatch), and `clipped` is that within the threshold and 0 past it. Unset: 10."""

    @property
    def needs_scores(self) -> bool:
        return self.type not in ("uniform", "none")


class EstimatorSettings(Choice):
    BUILT_IN: ClassVar[Options] = {
        "ensemble": (),
        "episodes": (),
        "disagreement": (),
        "density_ratio": ("max_ratio",),
        "transition_ratio": ("max_ratio",),
        "reward_correction": ("scale", "input_noise"),
        "latent_mmd": ("neighbours",),
        "oracle": (),
        "random": ("share",),
        "fraction": ("share",),
    }

    type: str = "ensemble"
    """What scores the offline rows: `ensemble`, another that docs/mismatch.md lists, or your module:object."""
    max_ratio: PositiveFloat | None = None
    """Where `density_ratio` and `transition_ratio` clip. Unset: 1."""
    scale: PositiveFloat | None = None
    """Multiplies the log ratio that `reward_correction` adds to a reward. Unset: 1."""
    input_noise: NonNegativeFloat | None = None
    """The noise on its classifiers' standardised inputs in training. Unset: 1."""
    neighbours: int | None = Field(None, ge=2, le=256)
    """The offline and the online rows that `latent_mmd` compares around each row. Unset: 16."""
    share: float | None = Field(None, gt=0, le=1)
    """The share of rows that `random` and `fraction` admit at `replay.threshold`. Unset: 0.5."""


class ReplaySettings(Section):
    weight: WeightSettings = WeightSettings()
    threshold: PositiveFloat = 0.14
    """An offline transition is trained on only if its mismatch is at most this. The mismatch estimates how far the
    target's next state would be from the logged one, in standard deviations of the change over one step."""
    adaptive: bool = False
    """Move the threshold, between 1/8 and 3.5 times itself, to the mismatch that biases a Bellman target by as much as
    the critics err without offline rows."""
    reward: Literal["filter", "relabel", "trust"] = "filter"
    """Where the target's reward differs: drop the row (`filter`), correct it (`relabel`), or keep it (`trust`)."""
    reward_threshold: PositiveFloat = 0.1
    """The largest error that an admitted row's reward may have, in standard deviations of the offline reward."""
    mass: NonNegativeFloat = 1.0
    """The weight of the offline term in the critic's loss. At 1, with every row admitted and no rollouts, half a
    batch is offline."""
    imagined_mass: NonNegativeFloat = 0.0
    """The weight of the model's rollouts in the critic's loss, if all are admitted. At 1 they count as much as the
    online rows. At 0 there are none."""
    pooled: bool = False
    """Multiply the mass by the offline rows for each online row, as one buffer of both would."""
    ramp_steps: int = Field(1000, ge=0, le=MAX_CUTOFF)
    """Steps of learning over which the offline mass rises from zero."""
    refresh_every: int = Field(1000, gt=0, le=MAX_CUTOFF)
    """Steps between refreshes, each of which scores a new pool of offline rows. It grows to an eighth of the run."""
    pool_rows: int = Field(16384, gt=0, le=MAX_CUTOFF)
    """Offline rows in that pool, so that a refresh costs the same for a dataset of any size."""


class MismatchSettings(Section):
    estimator: EstimatorSettings = EstimatorSettings()
    min_rows: int = Field(100, gt=0, le=MAX_CUTOFF)
    """With fewer online rows than this, nothing is scored and no offline row is replayed."""
    max_rows: int = Field(8192, gt=0, le=MAX_CUTOFF)
    """More online rows than this are thinned evenly, so that a refresh costs the same in a run of any length."""
    window: int | None = Field(None, gt=0, le=MAX_CUTOFF)
    """For a target that drifts: estimate from only this many of the latest steps."""
    half_life: int | None = Field(None, gt=0, le=MAX_CUTOFF)
    """For a target that drifts: an online row counts half as much after this many steps."""
    members: int = Field(4, ge=2, le=MAX_MEMBERS)
    """Networks in the dynamics ensemble."""
    hidden: Layers = (96, 96, 96)
    """The hidden layers of each."""
    batch_size: int = Field(128, ge=2, le=MAX_BATCH_ROWS)
    """Rows for each member in an update."""
    pretrain_updates: int = Field(12000, ge=0, le=MAX_STEPS)
    """The most updates of the ensemble on the offline rows, done once and cached. They end when its held-out error
    stops falling."""
    pretrain_step_size: PositiveFloat = 1e-2
    """Adam's first step size in those updates."""
    updates: int = Field(1000, gt=0, le=MAX_STEPS)
    """Updates in a refresh, for the estimators that train a network online. The default one trains none."""
    step_size: PositiveFloat = 5e-3
    """Adam's first step size in those updates."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min_rows > min(self.max_rows, self.window or self.max_rows):
            raise ValueError("min_rows is above max_rows or window, so no row would ever be scored; lower it")
        return self
