"""What tells runs apart.

A *task* is a problem: an environment, its data, a budget and a kind of shift. A *condition* is a task at one level of
that shift. An *arm* is the way it was attacked: a method, with any settings that vary within the method.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from twbr_analysis.keys import HASHES, Settings, as_json, group, pick, poses_problem, settings_of, text_of, varying
from twbr_analysis.sweeps import Entry, by_sweep, join_sweeps

_ALWAYS_NAMED = ("env", "shift.kind", "shift.level")
_MOVING_SHIFT = {
    "shift.value": "null",
    "shift.range": "null",
    "shift.spread": "0.0",
    "shift.drift.to": "null",
}  # named unless so
_UNSAID = _MOVING_SHIFT | {"data.shift.levels": "[]", "data.shift.spread": "0.0"}


@dataclass(frozen=True)
class Labels:
    """A run's settings, and the few of them that name it. Runs with equal names differ in their seed alone."""

    settings: Settings
    condition: Settings
    arm: Settings

    @cached_property
    def task(self) -> Settings:
        return without_level(self.condition)


def label_runs(runs: pd.DataFrame) -> dict[str, Labels]:
    """Each run's labels, by its id."""
    rows = runs.to_dict("records")
    entries = [Entry(run["run_id"], run["seed"], run["folder"], run["sweep"], settings_of(run)) for run in rows]
    labels: dict[str, Labels] = {}
    for alike in group(entries, lambda entry: (entry.settings["env"], entry.settings["shift.kind"])):
        for family, origin in _families(alike):
            labels |= _label_family(family, origin)
    return labels


def name_of(label: Settings) -> str:
    """Such as `Hopper-v5, mass 0.5 (budget=8000) [stress]` or `twbr (replay.threshold=0.2)`."""
    plain = {key: text_of(value) for key, value in label.items() if value not in (None, _UNSAID.get(key))}
    leading = [plain.pop(key) for key in ("env", "method") if key in plain]
    if "shift.kind" in plain:
        leading.append(f"{plain.pop('shift.kind')} {plain.pop('shift.level', 'shift').removesuffix('.0')}")
    elif "shift.kind" in label and plain.get("shift.level") == "0.0":
        del plain["shift.level"]  # there is no shift to speak of
    origin = f" [{plain.pop('sweep')}]" if "sweep" in plain else ""
    others = ", ".join(f"{key}={value}" for key, value in plain.items())
    return (f"{', '.join(leading)} ({others})" if leading and others else ", ".join(leading) or others) + origin


def without_level(condition: Settings) -> Settings:
    return {key: value for key, value in condition.items() if key != "shift.level"}


def _families(entries: Sequence[Entry]) -> Iterator[tuple[list[Entry], Settings]]:
    """Joined sweeps' runs. Where some sweeps could not be joined, each family says whose it is."""
    families = join_sweeps(entries)
    for namesakes in group(families, lambda family: _origin(family, "sweep")):
        for family in namesakes:
            origin = _origin(family, "sweep" if len(namesakes) == 1 else "folder")
            yield family, {"sweep": as_json(origin)} if len(families) > 1 else {}


def _origin(family: Sequence[Entry], field: str) -> str:
    return " + ".join(sorted({getattr(entry, field) for entry in family}))


def _label_family(family: Sequence[Entry], origin: Settings) -> dict[str, Labels]:
    _separate_repeated_seeds(family)
    keys = _condition_keys([entry.settings for entry in family])
    conditions = {entry: {**pick(entry.settings, keys), **origin} for entry in family}
    labels = {}
    for entries in group(family, lambda entry: (*without_level(conditions[entry]).values(), entry.settings["method"])):
        for entry, arm in zip(entries, _arms(entries), strict=True):
            labels[entry.run_id] = Labels(entry.settings, conditions[entry], arm)
    return labels


def _arms(entries: Sequence[Entry]) -> list[Settings]:
    """Of one method in one task. Where a sweep ran it in one form only, that form keeps the method's bare name."""
    keys = ["method", *(key for key in varying(entry.settings for entry in entries) if not poses_problem(key))]
    forms = [{tuple(pick(entry.settings, keys).items()) for entry in sweep} for sweep in by_sweep(entries)]
    alone = set().union(*(own for own in forms if len(own) == 1))
    arms = [pick(entry.settings, keys) for entry in entries]
    return [pick(arm, ["method"]) if alone == {tuple(arm.items())} else arm for arm in arms]


def _separate_repeated_seeds(family: Sequence[Entry]) -> None:
    """Two runs with equal settings and seed differ in something that the tables do not record."""
    for alike in group(family, lambda entry: frozenset(entry.settings.items())):
        runs = {entry.run_id: entry for entry in alike}
        if len({run.seed for run in runs.values()}) < len(runs):
            field = "folder" if len({(run.folder, run.seed) for run in runs.values()}) == len(runs) else "run_id"
            for entry in alike:
                entry.settings[field] = as_json(getattr(runs[entry.run_id], field))


def _condition_keys(family: Sequence[Settings]) -> list[str]:
    """A hash is named only where it alone tells two conditions apart, as after an edit of the data."""
    varied = [key for key in varying(family) if poses_problem(key) and key not in (*_ALWAYS_NAMED, *HASHES)]
    moving = [key for key, still in _MOVING_SHIFT.items() if any(run.get(key, still) != still for run in family)]
    keys = list(dict.fromkeys([*_ALWAYS_NAMED, *moving, *varied]))
    alike = group(family, lambda settings: tuple(settings.get(key) for key in keys))
    return keys + [key for key in HASHES if any(len({run.get(key) for run in runs}) > 1 for runs in alike)]
