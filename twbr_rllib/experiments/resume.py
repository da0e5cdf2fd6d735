"""Running into a folder that already holds results: what is kept, and what an edit has made stale."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from twbr_rllib.experiments.folder import ResultsFolder, Row
from twbr_rllib.experiments.plan import PlannedRun
from twbr_rllib.records.rows import Status
from twbr_rllib.settings.grid import COLUMN_KEYS
from twbr_rllib.settings.keys import flatten, merge, overlap
from twbr_rllib.settings.presets import Methods, preset, shipped_presets
from twbr_rllib.settings.schema import Key

_LABELS = ("env", "method", "variant", "shift_kind", "shift_level", "seed")


@dataclass(frozen=True)
class Resumption:
    finished: frozenset[str]  # planned runs that need not run again
    stale: dict[str, str]  # earlier runs that would be mistaken for part of this sweep, each with what has changed

    def notes(self, folder: ResultsFolder) -> Iterator[str]:
        if self.stale:
            changes = ", ".join(sorted(set(self.stale.values())))
            yield (
                f"Changed since the earlier results: {changes}. {len(self.stale)} of those runs move to "
                f"{folder.superseded.path}, and come back if you change it back."
            )


def compare(folder: ResultsFolder, runs: Sequence[PlannedRun], methods: Methods) -> Resumption:
    """Reads the folder, and changes nothing."""
    planned = {run.identity.run_id: asdict(run.identity) for run in runs}
    present = folder.runs()
    finished = (_finished(present) | _finished(folder.superseded.runs())) & planned.keys()
    nearest = _index(list(planned.values()))
    changes = {run_id: _change(row, nearest, methods) for run_id, row in present.items() if run_id not in planned}
    return Resumption(frozenset(finished), {run_id: change for run_id, change in changes.items() if change})


def rearrange(folder: ResultsFolder, runs: Sequence[PlannedRun], resumption: Resumption) -> None:
    """Afterwards the folder's tables hold only runs that can be compared with the planned ones."""
    folder.create()
    folder.move_runs(resumption.stale, to=folder.superseded)
    folder.superseded.move_runs(resumption.finished - _finished(folder.runs()), to=folder)
    present = folder.runs()
    for run in runs:
        if run.identity.run_id in present:
            folder.relabel(present[run.identity.run_id], run.identity)


def _finished(rows: dict[str, Row]) -> set[str]:
    return {run_id for run_id, row in rows.items() if row["status"] == Status.FINISHED}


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
