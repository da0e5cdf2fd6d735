"""Settings that describe the user's problem: the system, its shift, the data and the priors."""

from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import Field, NonNegativeFloat, NonNegativeInt, field_validator, model_validator

from twbr_rllib.errors import InputError
from twbr_rllib.settings.base import Section
from twbr_rllib.settings.paths import file_hash, matches_under, under
from twbr_rllib.settings.plugins import did_you_mean

Recipe = Literal["medium", "expert", "mixed"]
RECIPES = get_args(Recipe)
TRAINED_PRIORS = ("offline", "cloned")
MAX_RECORDED_ROWS = 50_000_000
DEFAULT_NOISE = 0.1


def _listed(value: Any) -> Any:
    """One path stands for a list of one."""
    values = [value] if isinstance(value, str | Path) else value
    if not isinstance(values, list | tuple):
        return values
    return [str(item) if isinstance(item, Path) else item for item in values]


class ShiftSettings(Section):
    kind: str | None = None
    """What differs on the target, such as `mass` or `actuator`, or your own `module:Shift`. By default, nothing."""
    level: float = Field(0.0, ge=0, le=1)
    """How much: 0 is the nominal system, and 1 the shift's end point."""
    range: tuple[float, float] | None = None
    """For your own shift, the values that it is given at levels 0 and 1. By default it is given the level."""

    @property
    def is_users_own(self) -> bool:
        return self.kind is not None and ":" in self.kind

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind is None and self.level > 0:
            raise ValueError("a level above 0 needs a kind of shift; set shift.kind, for example to mass")
        if self.range is not None and not self.is_users_own:
            raise ValueError("range is for your own module:Shift; a built-in shift has fixed end points")
        return self


class DataSettings(Section):
    """`data: medium` is short for `{recipe: medium}`, and `data: old.npz` for `{paths: [old.npz]}`."""

    recipe: Recipe | None = "medium"
    """Data recorded on the unshifted system by a shipped policy: `medium`, `expert`, or `mixed` (half of each)."""
    rows: int | None = Field(None, ge=2, le=MAX_RECORDED_ROWS)
    """The recipe's size. By default 20,000 for Pendulum, and 100,000 otherwise."""
    seed: NonNegativeInt = 0
    """The recipe's own seed. Runs that share it share one dataset."""
    paths: tuple[str, ...] = ()
    """Your own files or patterns, in place of a recipe. They are relative to the sweep file."""

    _listed_paths = field_validator("paths", mode="before")(_listed)

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, value: Any) -> Any:
        if isinstance(value, str | Path | list | tuple):
            value = {"recipe": value} if value in RECIPES else {"paths": value}
        return {"recipe": None, **value} if isinstance(value, dict) and "paths" in value else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.recipe is None) == (not self.paths):
            raise ValueError("give either a recipe or paths")
        if self.paths and (self.rows is not None or self.seed != 0):
            raise ValueError("rows and seed belong to a recipe; files are read whole, so remove them")
        return self

    def files(self) -> list[Path]:
        """Each file that `paths` names, once."""
        found = [Path(path) for pattern in self.paths for path in matches_under(Path(), pattern)]
        for path in found:
            if not path.exists() and not path.suffix:
                hint = did_you_mean(path.name, RECIPES)
                raise InputError(f"{path} does not exist, and the recipes are {', '.join(RECIPES)}.{hint}")
        return list(dict.fromkeys(found))


class PriorSettings(Section):
    """With neither `path` nor `policy`, the prior is trained on the offline data."""

    path: str | None = None
    """A policy file, as a run or `twbr pretrain` writes it."""
    policy: str | None = None
    """A scripted policy as `module:object`: a callable from an observation to an action."""
    noise: NonNegativeFloat = DEFAULT_NOISE
    """The standard deviation of a scripted policy's exploration noise, as a share of half the action range."""

    @property
    def is_trained(self) -> bool:
        return self.path is None and self.policy is None

    @model_validator(mode="before")
    @classmethod
    def _accept_a_bare_name(cls, value: Any) -> Any:
        return {} if value is None else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.path is not None and self.policy is not None:
            raise ValueError("give either path or policy, not both")
        if self.policy is None and self.noise != DEFAULT_NOISE:
            raise ValueError("noise is for a scripted policy; other priors carry their own, so remove it")
        return self


class TaskSettings(Section):
    env: str
    """A Gymnasium id, or `module:factory`."""
    env_config: dict[str, Any] = Field({})
    """Keyword arguments for `gymnasium.make`, or for the factory."""
    shift: ShiftSettings = ShiftSettings()
    data: DataSettings = DataSettings()
    priors: dict[str, PriorSettings] = Field({name: PriorSettings() for name in TRAINED_PRIORS}, min_length=1)
    """The policies to start from, by name. `offline` and `cloned` are trained; others need a `path` or a `policy`."""
    code: tuple[str, ...] = ()
    """Your Python files, which define what `module:object` names. They are relative to the sweep file."""

    _listed_code = field_validator("code", mode="before")(_listed)

    @field_validator("priors")
    @classmethod
    def _check_trained_priors(cls, priors: dict[str, PriorSettings]) -> dict[str, PriorSettings]:
        for name, prior in priors.items():
            if prior.is_trained and name not in TRAINED_PRIORS:
                hint = did_you_mean(name, TRAINED_PRIORS)
                raise ValueError(f"`{name}` needs a path or a policy; only `offline` and `cloned` are trained.{hint}")
        return priors

    def with_paths_under(self, folder: Path) -> Self:
        """A copy whose paths are absolute, with relative ones taken from `folder`, and whose patterns are expanded."""
        paths = tuple(path for pattern in self.data.paths for path in matches_under(folder, pattern))
        priors = {
            name: prior if prior.path is None else prior.model_copy(update={"path": under(folder, prior.path)})
            for name, prior in self.priors.items()
        }
        code = tuple(under(folder, path) for path in self.code)
        data = self.data.model_copy(update={"paths": paths})
        return self.model_copy(update={"data": data, "priors": priors, "code": code})

    def content_dump(self) -> dict[str, Any]:
        """All settings, with each path replaced by its content's hash: a move changes nothing, and an edit does."""
        dump = self.model_dump(mode="json")
        dump["data"]["paths"] = [file_hash(path) for path in self.data.files()]
        dump["code"] = {Path(path).stem: file_hash(Path(path)) for path in self.code}
        for prior in dump["priors"].values():
            if prior["path"] is not None:
                prior["path"] = file_hash(Path(prior["path"]))
        return dump
