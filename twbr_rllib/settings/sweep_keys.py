"""The keys that describe a sweep, and how they are told from the settings of its runs."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import ConfigDict, Field, NonNegativeInt, ValidationInfo, field_validator

from twbr_rllib.errors import InputError
from twbr_rllib.settings.keys import Values, flatten, nest
from twbr_rllib.settings.limits import (
    Seed,
)
from twbr_rllib.settings.resources import Resources
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.schema import Key, Section, hint_at, unknown_key

MAX_RUNS = 100_000

Axes = dict[Key, list[Any]]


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
    """Settings to draw at random, and when to give up on a draw."""

    space: dict[str, Any] = Field(min_length=1)
    """Dotted keys, each with one of Tune's samplers and its arguments, such as `{loguniform: [1e-5, 1e-3]}`."""
    samples: int = Field(10, ge=1, le=10_000)
    """How many sets of values to draw. Each is crossed with the grid and the seeds."""
    seed: Seed = 0
    """Seeds the draws, so that the sweep resumes with the same ones."""
    asha: Asha = Asha()


class SweepKeys(Section):
    """The keys that describe the sweep. Every other key is a setting of its runs."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str | None = Field(None, min_length=1, max_length=200)
    """Names the output folder and the MLflow experiment. By default, the file's name."""
    extends: str | None = None
    """Another sweep file, or a shipped sweep, to start from. This file's keys go over its keys."""
    seeds: Annotated[int, Field(ge=1, le=MAX_RUNS)] | Annotated[list[NonNegativeInt], Field(min_length=1)] | None = None
    """The random seeds to repeat each run with: a count (5 means 0 to 4) or a list. Every method gets the same ones."""
    grid: dict[str, Any] = Field({})
    """Settings to vary, each with its values, such as `{shift.level: [0, 0.5, 1]}`. Every combination is run."""
    cases: list[dict[str, Any]] = Field([])
    """Sets of settings, each of which is crossed with the grid."""
    exclude: list[dict[str, Any]] = Field([])
    """Sets of settings. A cell that has all the values of one is left out."""
    methods: dict[str, dict[str, Any]] = Field({})
    """Your own presets by name. Each holds settings, and may start from another as its `base`."""
    search: Search | None = None
    resources: Resources = Resources()

    @field_validator("grid", "cases", "exclude", "methods", "resources", mode="before")
    @classmethod
    def _empty_when_blank(cls, value: Any, info: ValidationInfo) -> Any:
        return cls.model_fields[str(info.field_name)].default if value is None else value

    @field_validator("name")
    @classmethod
    def _is_a_folder_name(cls, name: str | None) -> str | None:
        if name and re.search(r"[/\\\x00-\x1f]|^[. ]+$", name):
            raise InputError("it names a folder, so it takes no slashes or line breaks. Choose the place with --out")
        return name


class EveryKey(SweepKeys, RunSettings):
    """Only its types are used, to read keys."""


def check_keys(values: Mapping[str, Any]) -> None:
    for key in flatten(values):
        known = max(length for length in range(len(key) + 1) if hint_at(EveryKey, key[:length]) is not None)
        if known < len(key):
            raise InputError(unknown_key(key[: known + 1], EveryKey))


def check_run_keys(values: Mapping[str, Any], place: str) -> None:
    for name in SweepKeys.model_fields:
        if name in values:
            hint = ", or write `seed`" if name == "seeds" else ""
            raise InputError(f"`{name}` is for the whole sweep, not {place}. Move it to the top of the file{hint}.")
    check_keys(values)


def split(values: Mapping[str, Any]) -> tuple[Values, Values]:
    """The sweep's own keys, and the runs' settings."""
    nested = nest(values, EveryKey)
    check_keys(nested)
    own = {name: nested.pop(name) for name in SweepKeys.model_fields if name in nested}
    if isinstance(own.get("methods"), list):
        raise InputError("`methods` defines your own presets. To compare methods, write `grid: {method: [...]}`.")
    if isinstance(own.get("methods"), Mapping):
        own["methods"] = {
            str(name): nest(one) if isinstance(one, Mapping) else one for name, one in own["methods"].items()
        }
        for method in own["methods"].values():
            if isinstance(method, dict):
                check_run_keys({key: value for key, value in method.items() if key != "base"}, "a method")
    return own, nested


def grid_axes(grid: Mapping[str, Any]) -> Axes:
    axes: Axes = {}
    for entry in grid.items():
        nested = nest(dict([entry]))
        check_run_keys(nested, "the grid")
        for key, values in flatten(nested).items():
            if key in axes:
                raise InputError(f"The grid has `{'.'.join(key)}` twice. Keep one of the two.")
            axes[key] = values if isinstance(values, list) else [values]
    return axes
