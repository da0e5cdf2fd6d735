"""Running into a folder that already holds results: what is kept, and what an edit has made stale."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from twbr_rllib.errors import InputError
from twbr_rllib.experiments.folder import ResultsFolder, Row
from twbr_rllib.experiments.locks import SECONDS_UNTIL_DEAD
from twbr_rllib.experiments.plan import PlannedRun
from twbr_rllib.records.rows import RunIdentity, Status
from twbr_rllib.settings.grid import COLUMN_KEYS
from twbr_rllib.settings.keys import flatten, merge, overlap
from twbr_rllib.settings.presets import Methods, preset, shipped_presets
from twbr_rllib.settings.schema import Key

_LABELS = ("env", "method", "variant", "shift_kind", "shift_level", "seed")


@dataclass(frozen=True)
class Resumption:
    states: dict[str, Row]  # the `status` and `stopped_early` of each planned run that has started before
    stale: dict[str, str]  # earlier runs that would be mistaken for part of this sweep, each with what has changed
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
        return not (self.stale or self.returning or self.relabelled)

    def notes(self, folder: ResultsFolder) -> Iterator[str]:
        if self.stale:
            changes = ", ".join(sorted(set(self.stale.values())))
            yield (
                f"Changed since the earlier results: {changes}. {len(self.stale)} of those runs move to "
                f"{folder.superseded.path}, and come back if you change it back."
            )


def compare(folder: ResultsFolder, runs: Sequence[PlannedRun], methods: Methods) -> Resumption:
    """Reads the folder, and changes nothing."""
    planned = {run.identity.run_id: run.identity for run in runs}
    present, set_aside = folder.runs(), folder.superseded.runs()
    rows = {run_id: row for run_id, row in (set_aside | present).items() if run_id in planned}
    return Resumption(
        states={run_id: {name: row[name] for name in ("status", "stopped_early")} for run_id, row in rows.items()},
        stale=_changes(present.values(), runs, methods),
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
    folder.move_runs(resumption.stale, to=folder.superseded)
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
    labelled = _labelled_keys(old, new, methods)
    then, now = _content(old), _content(new)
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


def _content(row: Row) -> dict[Key, Any]:
    """A run's settings, with each file named by its hash and not by its place."""
    return flatten(merge(json.loads(row["settings"]), json.loads(row["versions"]).get("files", {}), hint=Any))
