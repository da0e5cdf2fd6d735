"""Settings that name the offline data, and say how to read it."""

import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import ConfigDict, Field, field_validator, model_validator

from twbr_rllib.errors import InputError
from twbr_rllib.settings.limits import (
    Seed,
)
from twbr_rllib.settings.paths import content_key, file_hash, matches_under
from twbr_rllib.settings.plugins import did_you_mean
from twbr_rllib.settings.schema import Section

Recipe = Literal["medium", "expert", "mixed", "medium-replay"]
RECIPES = get_args(Recipe)
MAX_ROWS = 50_000_000


def listed(value: Any) -> Any:
    """One path or name stands for a list of one."""
    values = [value] if isinstance(value, str | Path) else value
    if not isinstance(values, list | tuple):
        return values
    return [str(item) if isinstance(item, Path) else item for item in values]


def require_room(spread: float, levels: Sequence[float]) -> None:
    for level in levels:
        if round(abs(level - 0.5) + spread, 9) > 0.5:
            raise ValueError(
                f"level {level:g} with a spread of {spread:g} leaves 0 to 1; lower spread, or move the level"
            )


class SourceSettings(Section):
    """The systems that a recipe records."""

    levels: tuple[Annotated[float, Field(ge=0, le=1)], ...] = ()
    """Each episode of a recipe draws one of these levels of shift; repeat one to weigh it. By default, no shift."""
    spread: float = Field(0.0, ge=0, le=0.5)
    """The episode's level is then drawn evenly within this distance of that one."""
    kind: str | None = None
    """What differs between the recipe's episodes. By default `shift.kind`, with its range."""
    value: float | None = None
    """As `shift.value`, for `data.shift.kind`."""
    range: tuple[float, float] | None = None
    """As `shift.range`, for a `data.shift.kind` of your own."""

    @field_validator("levels", mode="before")
    @classmethod
    def _accept_one_number(cls, value: Any) -> Any:
        return [value] if isinstance(value, int | float) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.levels and (self.spread or self.kind):
            raise ValueError("it needs levels, such as [0, 0.5, 1]; for all from 0 to 1, give 0.5 and a spread of 0.5")
        if self.range is not None and ":" not in (self.kind or ""):
            raise ValueError("range is for your own module:Shift; name that as data.shift.kind, or remove range")
        if self.value is not None and self.kind is None:
            raise ValueError("value is for data.shift.kind; set that, or leave both to `shift`")
        require_room(self.spread, self.levels)
        return self


class ColumnSettings(Section):
    """A column that is not named here is found by its usual spellings."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    observations: tuple[str, ...] = ()
    """The observation's columns, in the environment's order. `q*` stands for all that match."""
    actions: tuple[str, ...] = ()
    """The columns of the action that was taken at that observation."""
    next_observations: tuple[str, ...] = ()
    """The columns of the observation after the step. Without them, it is taken from the episode's next row."""
    rewards: str | None = None
    """The column of the step's reward."""
    terminations: str | None = None
    """The column that is true where the task ended, as after a fall."""
    truncations: str | None = None
    """The column that is true where the recording ended, and the task would have gone on."""
    episode: str | None = None
    """The column of episode labels, start flags or lengths. With neither it nor end flags, a file is an episode."""
    time: str | None = None
    """The column of sample times, which are checked for gaps."""
    ignore: tuple[str, ...] | None = None
    """Columns to leave out, such as a dead sensor, or a flag that seems to end episodes and does not."""

    _listed_names = field_validator("observations", "actions", "next_observations", "ignore", mode="before")(listed)


class DataSettings(Section):
    """`data: medium` is short for `{recipe: medium}`, and `data: old.npz` for `{paths: [old.npz]}`."""

    recipe: Recipe | None = "medium"
    """If you have no files: offline data that a shipped policy records, by default on the unchanged system. It is
    `medium`, `expert`, `mixed` (half of each), or `medium-replay` (all stages of learning up to medium). Short
    form: `data: medium`."""
    rows: int | None = Field(None, ge=2, le=MAX_ROWS)
    """The recipe's size. By default 20,000 for Pendulum, Drone and Dosing, and 100,000 otherwise."""
    seed: Seed = 0
    """The recipe's own seed. Runs that share it share one dataset."""
    shift: SourceSettings = SourceSettings()
    paths: tuple[str, ...] = ()
    """Your offline data: files, patterns or dataset folders, relative to the sweep file. Short form: `data: FILE`."""
    columns: ColumnSettings = ColumnSettings()
    reward: str | None = None
    """A `module:function` of (observation, action, next_observation) that gives each step's reward."""
    normalised_actions: bool | None = None
    """Whether actions are stored from -1 to 1, to be scaled to their range. By default, only in an SB3 buffer."""
    allow_pickle: bool = False
    """Read formats that hold pickles. Unpickling runs code from the file, so allow it only for files that you trust."""

    _listed_paths = field_validator("paths", mode="before")(listed)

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
        if self.paths and self.shift.levels:
            raise ValueError("shift says where a recipe is recorded; files are read as they are, so remove it")
        if self.recipe and (self.columns != ColumnSettings() or self.reward or self.normalised_actions):
            raise ValueError(
                "columns, reward and normalised_actions are for your own files; give paths, or remove them"
            )
        if self.reward and self.columns.rewards:
            raise ValueError("give either reward (a function) or columns.rewards, not both")
        return self

    def files(self) -> list[Path]:
        """Each file or dataset folder that `paths` names, once."""
        found = [Path(path) for path in self.with_paths_under(Path()).paths]
        for path in found:
            if not path.exists() and not path.suffix:
                hint = did_you_mean(path.name, RECIPES)
                raise InputError(f"{path} does not exist, and the recipes are {', '.join(RECIPES)}.{hint}")
        return list({path.resolve(): path for path in found}.values())

    def with_paths_under(self, folder: Path) -> Self:
        """A copy whose paths are absolute, with relative ones taken from `folder`, and whose patterns are expanded."""
        paths = tuple(path for pattern in self.paths for path in matches_under(folder, pattern))
        return self.model_copy(update={"paths": paths})

    def content_dump(self) -> dict[str, Any]:
        """All settings, with each path replaced by its content's hash. Permission to unpickle changes no row."""
        hashes = [content_key([file_hash(part) for part in parts_of(path)]) for path in self.files()]
        return self.model_dump(mode="json", exclude={"allow_pickle"}) | {"paths": hashes}


def parts_of(path: Path) -> list[Path]:
    """The files of a dataset folder, as Minari, LeRobot and RLlib write them. A plain file is its own only part."""
    if not path.is_dir():
        return [path]
    if folder := minari_folder(path):
        return sorted(part for part in folder.rglob("[!.]*") if part.is_file())
    rows = path / "data" if (path / "meta" / "info.json").is_file() else path  # LeRobot's `meta` has parquet too
    if parts := sorted(part for part in rows.rglob("[!._]*.parquet") if part.is_file()):
        return parts
    raise InputError(
        f"{path} is a folder, but holds neither a Minari dataset nor parquet files. {name_its_files(path)}"
    )


def name_its_files(folder: Path) -> str:
    """Advice, with a pattern that fits most of them."""
    files = [path for path in folder.rglob("[!.]*.*") if path.is_file()]
    if not files:
        return "Check the path."
    patterns = Counter("*/" * (len(path.parts) - len(folder.parts) - 1) + f"*{path.suffix}" for path in files)
    return f"Name the files in it, or give a pattern: {shlex.quote(str(folder / patterns.most_common(1)[0][0]))}."


def minari_folder(path: Path) -> Path | None:
    return next((folder for folder in (path / "data", path) if (folder / "metadata.json").is_file()), None)
