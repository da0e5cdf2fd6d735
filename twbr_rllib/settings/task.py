"""Settings that describe the user's problem: the system, its shift, the data and the priors."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Discriminator, Field, NonNegativeFloat, Tag, field_serializer, field_validator, model_validator

from twbr_rllib.settings.data import DataSettings, listed, require_room
from twbr_rllib.settings.limits import (
    MAX_CUTOFF,
)
from twbr_rllib.settings.paths import file_hash, plain, under
from twbr_rllib.settings.plugins import did_you_mean
from twbr_rllib.settings.residual import LimitSettings
from twbr_rllib.settings.schema import Section

TRAINED_PRIORS = ("offline", "cloned")
MAX_POLICY_BYTES = 10**9
DEFAULT_NOISE = 0.1


class SystemSettings(Section):
    """A system that has no simulator. The size of its observation comes from the data."""

    action_low: tuple[float, ...] = Field(min_length=1)
    """With no simulator, in place of an id: each action's lowest value."""
    action_high: tuple[float, ...] = Field(min_length=1)
    """With no simulator: each action's highest value."""
    max_episode_steps: int = Field(ge=1, le=10**8)
    """With no simulator: the steps after which an episode is stopped."""

    @field_validator("action_low", "action_high", mode="before")
    @classmethod
    def _accept_one_number(cls, value: Any) -> Any:
        return [value] if isinstance(value, int | float) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.action_low) != len(self.action_high):
            raise ValueError(
                f"action_low has {len(self.action_low)} numbers and action_high {len(self.action_high)}; give each "
                "one for every action"
            )
        if any(low >= high for low, high in zip(self.action_low, self.action_high, strict=True)):
            raise ValueError("each number of action_low must be below its number of action_high")
        return self


# Told apart by form, so that a mistake in a description is not reported as "not a string".
Environment = Annotated[
    Annotated[str, Tag("name")] | Annotated[SystemSettings, Tag("description")],
    Discriminator(lambda value: "description" if isinstance(value, Mapping | SystemSettings) else "name"),
]


class DriftSettings(Section):
    to: float | None = Field(None, ge=0, le=1)
    """The level that the target drifts to from `shift.level`. By default it stays."""
    start: int = Field(0, ge=0, le=MAX_CUTOFF)
    """The steps of the budget after which it starts to move."""
    steps: int = Field(0, ge=0, le=MAX_CUTOFF)
    """The steps that the move takes, at an even pace. With 0 it is sudden."""

    def level_at(self, spent: int, first: float) -> float:
        if self.to is None or spent < self.start:
            return first
        return (
            self.to
            if spent >= self.start + self.steps
            else first + (self.to - first) * (spent - self.start) / self.steps
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.to is None and (self.start or self.steps):
            raise ValueError("start and steps need a level to drift to; set shift.drift.to")
        return self


class ShiftSettings(Section):
    kind: str | None = None
    """How the simulated target differs from the system that the offline data came from: a built-in change such as
    `mass` or `actuator`, or your own `module:Shift`. Unset: the environment is used as it is."""
    level: float = Field(0.0, ge=0, le=1)
    """The size of that change, from 0 (none) to 1 (the largest that this kind of shift defines)."""
    value: float | None = None
    """The shifted quantity at level 1, in place of the kind's own, such as 5 for five times the gravity. With it, the
    level is 1 by default."""
    range: tuple[float, float] | None = None
    """For your own shift, the values that it is given at levels 0 and 1. By default it is given the level."""
    spread: float = Field(0.0, ge=0, le=0.5)
    """Each episode draws its own level, evenly within this distance of `level`."""
    drift: DriftSettings = DriftSettings()

    @property
    def varies(self) -> bool:
        return self.spread > 0 or self.drift.to is not None

    def fixed_at(self, level: float) -> Self:
        return self.model_copy(update={"level": level, "spread": 0.0, "drift": DriftSettings()})

    @property
    def is_users_own(self) -> bool:
        return self.kind is not None and ":" in self.kind

    @model_validator(mode="before")
    @classmethod
    def _reach_a_given_value(cls, values: Any) -> Any:
        return {"level": 1.0, **values} if isinstance(values, Mapping) and values.get("value") is not None else values

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.value is not None and (self.kind is None or self.range is not None):
            raise ValueError("a value needs a kind of shift, and takes the place of a range; set shift.kind alone")
        if self.kind is None and self.level > 0:
            raise ValueError("a level above 0 needs a kind of shift; set shift.kind, for example to mass")
        if self.kind is None and self.varies:
            raise ValueError("a spread or a drift needs a kind of shift; set shift.kind, for example to mass")
        require_room(self.spread, [self.level, self.level if self.drift.to is None else self.drift.to])
        if self.range is not None and not self.is_users_own:
            raise ValueError("range is for your own module:Shift; for a built-in shift, set shift.value")
        return self


class PriorSettings(Section):
    """With no `path`, `policy` or `external`, the prior is trained on the offline data."""

    path: str | None = None
    """A policy of yours to start from (a prior), under a NAME that you choose: a Stable-Baselines3 zip (SAC, TD3 or
    PPO), an ONNX model, or a policy file that twbr wrote. With no `priors`, two are trained on the offline data."""
    policy: str | None = None
    """A controller of yours to start from, as `module:function`. It takes an observation and returns an action. Beside
    a `path`, it is the controller that the correction in that file was learned for."""
    external: bool = False
    """For `twbr batch`: the controller runs on your own hardware, and twbr knows it only by its NAME. A `path`
    beside it is an earlier correction to it."""
    noise: NonNegativeFloat | None = None
    """Noise on its deterministic action, as a share of half the action range. Unset: none is added."""
    obs_stats: str | None = None
    """An npz with the `mean` and `var` that standardised a zip's or an ONNX model's observations in training."""
    normalised_actions: bool = False
    """An ONNX model's actions run from -1 to 1, and are to be scaled to the environment's range."""

    @property
    def is_trained(self) -> bool:
        return self.path is None and self.policy is None and not self.external

    @model_validator(mode="before")
    @classmethod
    def _accept_a_bare_name(cls, value: Any) -> Any:
        return {} if value is None else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.external and (self.policy or self.noise):
            raise ValueError("an external controller runs as it is, so give it no policy or noise")
        if self.is_trained and self.noise is not None:
            raise ValueError(
                "noise is for a scripted policy or a file; for the trained priors, set pretrain.action_noise"
            )
        if self.path is None and (self.obs_stats is not None or self.normalised_actions):
            raise ValueError("obs_stats and normalised_actions are for a policy file, so give its path")
        return self

    def files(self) -> dict[str, str]:
        """By the key that names each."""
        return {key: path for key in ("path", "obs_stats") if (path := getattr(self, key)) is not None}


class TaskSettings(Section):
    env: Environment
    """The target system: a Gymnasium id such as Hopper-v5, or `module:function` for a function of yours that makes
    the environment. With no simulator, for `twbr batch`: `{action_low, action_high, max_episode_steps}`."""
    env_config: dict[str, Any] = Field({})
    """Keyword arguments for `gymnasium.make`, or for your function that makes the environment."""
    history: int = Field(1, ge=1, le=16)
    """For hidden state: learn on this many of the latest observations, and on the actions between them."""
    shift: ShiftSettings = ShiftSettings()
    data: DataSettings = DataSettings()
    priors: dict[str, PriorSettings] = Field({name: PriorSettings() for name in TRAINED_PRIORS}, min_length=1)
    """The policies to start from, by name. `offline` and `cloned` are trained; others need a `path` or a `policy`."""
    limits: LimitSettings = LimitSettings()
    code: tuple[str, ...] = ()
    """Your Python files, relative to the sweep file. With rig.py listed, other settings can name `rig:make`."""

    _listed_code = field_validator("code", mode="before")(listed)

    @field_serializer("env_config", when_used="json")
    def _plain_env_config(self, values: dict[str, Any]) -> dict[str, Any]:
        return plain(values)

    @property
    def env_name(self) -> str:
        """What tables and messages call the system."""
        return self.env if isinstance(self.env, str) else "the described system"

    @model_validator(mode="after")
    def _check_description(self) -> Self:
        if isinstance(self.env, SystemSettings) and (self.env_config or self.shift.kind):
            raise ValueError("`env` describes a system with no simulator, so remove `env_config` and `shift`")
        return self

    @field_validator("priors")
    @classmethod
    def _check_trained_priors(cls, priors: dict[str, PriorSettings]) -> dict[str, PriorSettings]:
        for name, prior in priors.items():
            if prior.is_trained and name not in TRAINED_PRIORS:
                hint = did_you_mean(name, TRAINED_PRIORS)
                raise ValueError(f"`{name}` needs a path or a policy; only `offline` and `cloned` are trained.{hint}")
            if prior.external and len(priors) > 1:
                raise ValueError(f"`{name}` is external, so its commands are known only where it runs; list it alone")
        return priors

    def with_paths_under(self, folder: Path) -> Self:
        """A copy whose paths are absolute, with relative ones taken from `folder`, and whose patterns are expanded."""
        priors = {
            name: prior.model_copy(update={key: under(folder, path) for key, path in prior.files().items()})
            for name, prior in self.priors.items()
        }
        code = tuple(under(folder, path) for path in self.code)
        data = self.data.with_paths_under(folder)
        return self.model_copy(update={"data": data, "priors": priors, "code": code})

    def content_dump(self) -> dict[str, Any]:
        """All settings, with each path replaced by its content's hash: a move changes nothing, and an edit does."""
        dump = self.model_dump(mode="json")
        dump["data"] = self.data.content_dump()
        dump["code"] = {Path(path).stem: file_hash(Path(path)) for path in self.code}
        for name, prior in self.priors.items():
            dump["priors"][name] |= {key: _hash_with_weights(path) for key, path in prior.files().items()}
        return dump


def _hash_with_weights(path: str) -> str:
    """Exporters put an ONNX model's weights beside it, and a retraining may change nothing else."""
    weights = filter(Path.is_file, (Path(f"{path}.data"), Path(f"{path}_data")))
    return "".join(map(file_hash, (Path(path), *weights)))
