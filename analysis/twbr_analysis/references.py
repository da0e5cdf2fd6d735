"""Fixed returns that score 0 and 100, so that scores can be set beside those of other papers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from twbr_analysis.cells import Cell
from twbr_analysis.keys import is_within
from twbr_analysis.sheets import read_sheet
from twbr_rllib.errors import InputError

# ODRL's (Lyu et al., 2024). A random policy's return, and an expert's on each task that has none of its own below.
_USUAL_RETURNS = {
    "halfcheetah": (-280.179, 12135.0),
    "hopper": (-26.336, 3234.3),
    "walker2d": (10.079, 4592.3),
    "ant": (-325.6, 5139.83),
}
_EXPERT_RETURNS = {  # at each factor
    ("halfcheetah", "friction"): (41696.55, 7357.07, 11255.97, 10199.33),
    ("halfcheetah", "gravity"): (2466.85, 9509.15, 9509.15, 3756.24),
    ("walker2d", "friction"): (3360.18, 4229.35, 5180.04, 4988.84),
    ("walker2d", "gravity"): (2074.9, 5194.71, 5056.44, 3665.39),
    ("ant", "friction"): (7938.96, 8301.34, 5167.38, 4545.02),
    ("ant", "gravity"): (2782.1, 4317.06, 6705.12, 6226.89),
}

_FACTORS = ("0.1", "0.5", "2.0", "5.0")
_ODRL_ID = re.compile(r"twbr/odrl-((\w+)-(\w+)-.+)-v0")
_TASK = ("task", "env", "environment")


@dataclass(frozen=True)
class Published:
    task: str
    method: str
    score: float | None  # from 0 to 100
    episode_return: float | None
    source: str


@dataclass(frozen=True)
class References:
    given: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # by `task_key`
    published: list[Published] = field(default_factory=list)

    def returns_of(self, cell: Cell) -> tuple[float, float] | None:
        """The user's, or else ODRL's for a task that is run as that benchmark defines it."""
        for name in names_of(cell):
            if name in self.given:
                return self.given[name]
        settings, found = cell.labels.settings, _ODRL_ID.fullmatch(cell.env)
        is_changed = any(is_within(key, "env_config") and value != "{}" for key, value in settings.items())
        if not found or is_changed or float(settings.get("gate.discount") or 1) < 1:
            return None
        name, body, family = found.groups()
        random, expert = _USUAL_RETURNS[body]
        by_factor = _EXPERT_RETURNS.get((body, family))
        return random, by_factor[_FACTORS.index(name.rpartition("-")[2])] if by_factor else expert


def task_key(name: str) -> str:
    """ODRL's papers and code write a task's name without our prefix, and with either of - and _."""
    name = " ".join(name.lower().split())
    return re.sub(r"^twbr/odrl-(.+)-v0$", r"\1", name).replace("_", "-")


def names_of(cell: Cell) -> list[str]:
    """From the most particular."""
    return [task_key(name) for name in (cell.condition, cell.task, cell.env)]


def read_references(reference: str | Path | None, published: str | Path | None) -> References:
    return References(
        _read_returns(Path(reference)) if reference else {}, _read_published(Path(published)) if published else []
    )


def _read_returns(path: Path) -> dict[str, tuple[float, float]]:
    returns: dict[str, tuple[float, float]] = {}
    for row in read_sheet(path, task=_TASK, low=("low", "min", "random"), high=("high", "max", "expert")):
        low, high = row.number("low"), row.number("high")
        if low is None or high is None or low >= high:
            raise InputError(f"{row.place} needs a `low` return, and a greater `high` one.")
        if returns.setdefault(task_key(row.text("task")), (low, high)) != (low, high):
            raise InputError(f"{row.place} gives other returns for {row.text('task')} than an earlier line. Keep one.")
    return returns


def _read_published(path: Path) -> list[Published]:
    optional = {
        "score": ("score", "normalised score", "normalized score"),
        "return": ("return",),
        "source": ("source",),
    }
    rows: dict[tuple[str, str, str], Published] = {}
    for row in read_sheet(path, optional, task=_TASK, method=("method", "algorithm")):
        one = Published(
            row.text("task"), row.text("method"), row.number("score"), row.number("return"), row.cells.get("source", "")
        )
        if (one.score is None) == (one.episode_return is None):
            raise InputError(f"{row.place} needs either a `score`, from 0 to 100, or a `return`.")
        if rows.setdefault((task_key(one.task), one.method, one.source), one) != one:
            raise InputError(
                f"{row.place} repeats {one.method} on {one.task}. Keep one, or tell them apart by `source`."
            )
    return list(rows.values())
