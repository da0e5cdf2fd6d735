"""Running into a folder that already holds results: what is kept, and what an edit has made stale."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from twbr_rllib.checkpoints import version1
from twbr_rllib.checkpoints.changes import changed_settings
from twbr_rllib.control.forecast import forecast
from twbr_rllib.errors import InputError
from twbr_rllib.records.folder import ResultsFolder, Row
from twbr_rllib.records.rows import RunIdentity, Status
from twbr_rllib.records.tables import add_columns, lacks_columns
from twbr_rllib.settings.derived import DERIVED_KEYS, with_fixed_defaults
from twbr_rllib.settings.grid import COLUMN_KEYS
from twbr_rllib.settings.keys import flatten, merge, overlap
from twbr_rllib.settings.resolve import Methods, preset, shipped_presets
from twbr_rllib.settings.schema import Key
from twbr_rllib.sweep.locks import SECONDS_UNTIL_DEAD
from twbr_rllib.sweep.plan import PlannedRun, SweepPlan, as_submitted
from twbr_rllib.sweep.recorder import Checkpoints

_LABELS = ("env", "method", "variant", "shift_kind", "shift_level", "seed")
_SAME_RUN = ("env", "method", "shift_kind", "shift_level", "seed", "data_hash", "physics_hash")
_PLANNED_ID = "planned_id"  # in the `versions` of a run that keeps the id which an earlier release gave it


@dataclass(frozen=True)
class Resumption:
    states: dict[str, Row]  # the `status` and `stopped_early` of each planned run that has started before
    stale: dict[str, str]  # earlier runs that would be mistaken for part of this sweep, each with what has changed
    retired: list[str]  # an earlier release's runs that have ended, or have no checkpoint, so that no sweep plans them
    narrow: list[tuple[ResultsFolder, str]]  # runs whose parts lack this release's columns
    returning: list[str]  # planned runs that were set aside before
    relabelled: list[RunIdentity]

    @cached_property
    def finished(self) -> frozenset[str]:
        return frozenset(run_id for run_id, state in self.states.items() if state["status"] == Status.FINISHED)

    @cached_property
    def stopped_early(self) -> frozenset[str]:
        return frozenset(run_id for run_id, state in self.states.items() if state["stopped_early"])

    @property
    def is_arranged(self) -> bool:
        return not (self.stale or self.retired or self.narrow or self.returning or self.relabelled)

    def notes(self, folder: ResultsFolder) -> Iterator[str]:
        if self.stale:
            changes = ", ".join(sorted(set(self.stale.values())))
            yield (
                f"Changed since the earlier results: {changes}. {len(self.stale)} of those runs move to "
                f"{folder.superseded.path}, and come back if you change it back."
            )
        if self.retired:
            yield (
                f"An earlier release made {len(self.retired)} of the runs here, under other defaults. They move to "
                f"{folder.superseded.path}, where they stay readable, and their cells count as not yet run."
            )


def keeping_earlier_ids(folder: ResultsFolder, plan: SweepPlan) -> SweepPlan:
    """New defaults give the same file's runs new ids. One that version 1 began keeps its own, and so goes on.

    It also keeps the fixed defaults that its networks were built and trained under.
    """
    rows = [(place, row) for place in (folder, folder.superseded) for row in place.runs().values()]
    started = {row["run_id"] for _, row in rows}
    alike: dict[tuple, list[PlannedRun]] = {}
    for run in plan.runs:
        if run.identity.run_id not in started:
            alike.setdefault(tuple(getattr(run.identity, name) for name in _SAME_RUN), []).append(run)
    earlier: dict[str, str] = {}  # by planned id
    for place, row in rows:
        runs = alike.get(tuple(row[name] for name in _SAME_RUN), [])
        if runs and (planned_id := _planned_id(place, row, runs)):
            earlier.setdefault(planned_id, row["run_id"])
    runs = [_under_id(run, earlier.get(run.identity.run_id)) for run in plan.runs]
    forecasts = {
        new.identity.run_id: found if new is old else forecast(new.settings, found.plan.episode_steps)
        for old, new in zip(plan.runs, runs, strict=True)
        for found in [plan.forecasts[old.identity.run_id]]
    }
    return replace(plan, runs=runs, forecasts=forecasts)


def compare(folder: ResultsFolder, runs: Sequence[PlannedRun], methods: Methods) -> Resumption:
    """Reads the folder, and changes nothing."""
    planned = {run.identity.run_id: run.identity for run in runs}
    present, set_aside = folder.runs(), folder.superseded.runs()
    rows = {run_id: row for run_id, row in (set_aside | present).items() if run_id in planned}
    retired = _retired(folder, present.values(), runs)
    everywhere = ((folder, present), (folder.superseded, set_aside))
    return Resumption(
        states={run_id: {name: row[name] for name in ("status", "stopped_early")} for run_id, row in rows.items()},
        stale=_changes([row for run_id, row in present.items() if run_id not in retired], runs, methods),
        retired=list(retired),
        narrow=[
            (place, run_id)
            for place, found in everywhere
            for run_id, row in found.items()
            if _is_version_1(row) and lacks_columns(place.path, run_id)
        ],
        returning=[run_id for run_id in rows if run_id not in present],
        relabelled=[
            planned[run_id]
            for run_id, row in rows.items()
            if (row["sweep"], row["variant"]) != (planned[run_id].sweep, planned[run_id].variant)
        ],
    )


def rearrange(folder: ResultsFolder, runs: Sequence[PlannedRun], methods: Methods) -> None:
    """Looks again, since another driver may have done it meanwhile."""
    resumption = compare(folder, runs, methods)
    for place, run_id in resumption.narrow:
        add_columns(place.path, run_id)
    folder.move_runs([*resumption.stale, *resumption.retired], to=folder.superseded)
    folder.superseded.move_runs(resumption.returning, to=folder)
    for identity in resumption.relabelled:
        folder.relabel(identity)


def settings_note(runs: Sequence[PlannedRun]) -> bytes:
    """For the folder's other drivers: one planned run for each environment and method."""
    return json.dumps(
        list({(run.identity.env, run.identity.method): vars(run.identity) for run in runs}.values())
    ).encode()


def refuse_other_settings(
    folder: ResultsFolder, notes: Iterable[bytes], runs: Sequence[PlannedRun], methods: Methods
) -> None:
    """Results that are still to come cannot be set aside."""
    if changes := _changes([row for note in set(notes) for row in json.loads(note)], runs, methods):
        raise InputError(
            f"Another command is writing to {folder.path}, and differs in {', '.join(sorted(set(changes.values())))}. "
            f"Stop it, or give another --out. If it has died, its lock lapses within {SECONDS_UNTIL_DEAD:g} s."
        )


def _is_version_1(row: Row) -> bool:
    return version1.is_version_1(json.loads(row["settings"]))


def _can_go_on(folder: ResultsFolder, row: Row) -> bool:
    return row["status"] != Status.FINISHED and bool(Checkpoints(folder, row["run_id"]).files())


def _planned_id(folder: ResultsFolder, row: Row, runs: Sequence[PlannedRun]) -> str | None:
    """Of the run that this row stands for under another id. A grid may hold both an old default and the new one."""
    if not _is_version_1(row):
        planned_id = json.loads(row["versions"]).get(_PLANNED_ID)
        return planned_id if any(run.identity.run_id == planned_id for run in runs) else None
    fixed = map(_with_fixed_defaults, runs)
    same = [run for run in fixed if not changed_settings(_content(row), _content(vars(run.identity)), run.settings)]
    if not same or not _can_go_on(folder, row):
        return None
    return max(same, key=lambda run: run.identity.variant == row["variant"]).identity.run_id


def _under_id(run: PlannedRun, run_id: str | None) -> PlannedRun:
    if run_id is None:
        return run
    run = _with_fixed_defaults(run)
    versions = json.dumps(json.loads(run.identity.versions) | {_PLANNED_ID: run.identity.run_id, "derived": []})
    return replace(run, identity=replace(run.identity, run_id=run_id, versions=versions))


def _with_fixed_defaults(run: PlannedRun) -> PlannedRun:
    if run.given is None:
        return run
    settings = with_fixed_defaults(run.given)
    text = as_submitted(json.dumps(settings.model_dump(mode="json")))
    return replace(run, settings=settings, given=None, identity=replace(run.identity, settings=text))


def _retired(folder: ResultsFolder, rows: Iterable[Row], runs: Sequence[PlannedRun]) -> set[str]:
    """As with an edit, the runs on another environment stay."""
    planned, envs = {run.identity.run_id for run in runs}, {run.identity.env for run in runs}
    others = (row for row in rows if row["run_id"] not in planned and row["env"] in envs)
    return {row["run_id"] for row in others if _is_version_1(row) and not _can_go_on(folder, row)}


def _changes(rows: Iterable[Row], runs: Sequence[PlannedRun], methods: Methods) -> dict[str, str]:
    planned = {run.identity.run_id: vars(run.identity) for run in runs}
    nearest = _index(list(planned.values()))
    changes = {row["run_id"]: _change(row, nearest, methods) for row in rows if row["run_id"] not in planned}
    return {run_id: change for run_id, change in changes.items() if change}


def _index(planned: list[Row]) -> dict[tuple, Row]:
    """A planned run for each leading part of the labels, to find the one that is most like an earlier run."""
    index: dict[tuple, Row] = {}
    for row in planned:
        for length in range(1, len(_LABELS) + 1):
            index.setdefault(tuple(row[label] for label in _LABELS[:length]), row)
    return index


def _change(old: Row, nearest: dict[tuple, Row], methods: Methods) -> str | None:
    """What sets an earlier run apart from this sweep, beyond what its labels in the runs table say."""
    labels = tuple(old[label] for label in _LABELS)
    new = next((nearest[labels[:n]] for n in range(len(labels), 0, -1) if labels[:n] in nearest), None)
    if new is None:
        return None
    labelled = _labelled_keys(old, new, methods) | _derived_keys(old) & _derived_keys(new)
    earlier, planned = _content(old), _content(new)
    then = flatten(version1.settings_like(earlier, planned) if _is_version_1(old) else earlier)
    now = flatten(planned)
    for key in then | now:
        if then.get(key) != now.get(key) and not any(overlap(key, other) for other in labelled):
            return f"`{'.'.join(key)}`"
    return "the environment or its data" if labels in nearest else None


def _labelled_keys(old: Row, new: Row, methods: Methods) -> set[Key]:
    keys = set(COLUMN_KEYS)
    if old["shift_kind"] != new["shift_kind"]:
        keys.add(("shift",))
    for row in (old, new):
        if old["variant"] != new["variant"]:
            keys |= {tuple(key.split(".")) for key in re.findall(r"(?:^|, )([\w.]+)=", row["variant"])}
        if old["method"] != new["method"] and row["method"] in {**shipped_presets(), **methods}:
            keys |= flatten(preset(row["method"], methods)).keys()
    return keys


def _derived_keys(row: Row) -> set[Key]:
    """They only follow a change. Version 1 does not say which of them were left unset."""
    return {tuple(key.split(".")) for key in json.loads(row["versions"]).get("derived", DERIVED_KEYS)}


def _content(row: Row) -> dict[str, Any]:
    """A run's settings, with each file named by its hash and not by its place."""
    return merge(json.loads(row["settings"]), json.loads(row["versions"]).get("files", {}), hint=Any)
