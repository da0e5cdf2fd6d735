"""Which sweeps with one environment and kind of shift continue each other, and which pose tasks of their own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from twbr_analysis.keys import Settings, group, poses_problem

_SHIFT = ("shift.level", "physics_hash")  # another level adds to a sweep, and never contradicts it


@dataclass(frozen=True, eq=False)
class Entry:
    """One row of one folder's runs table. A run that is in two folders has two."""

    run_id: str
    seed: int
    folder: str
    sweep: str
    settings: dict[str, str | None]


def by_sweep(entries: Sequence[Entry]) -> list[list[Entry]]:
    return group(entries, lambda entry: (entry.folder, entry.sweep))


def join_sweeps(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Sweeps are joined if they share a run, or if they agree on the problem and on each method that both ran."""
    joined: list[list[Entry]] = []
    for sweep in by_sweep(entries):
        ids = {entry.run_id for entry in sweep}
        sharing = [other for other in joined if any(entry.run_id in ids for entry in other)]
        partners = sharing or [other for other in joined if _agree(sweep, other)][:1]
        joined = [other for other in joined if other not in partners]
        joined.append([entry for part in (*partners, sweep) for entry in part])
    return joined


def _agree(ours: Sequence[Entry], theirs: Sequence[Entry]) -> bool:
    sides = [[entry.settings for entry in side] for side in (ours, theirs)]
    methods = set.intersection(*({settings["method"] for settings in side} for side in sides))
    return _overlap(sides, lambda key: poses_problem(key) and key not in _SHIFT) and all(
        _overlap([[run for run in side if run["method"] == method] for side in sides], lambda key: key not in _SHIFT)
        for method in methods
    )


def _overlap(sides: Sequence[Sequence[Settings]], counts: Callable[[str], bool]) -> bool:
    """Whether each key that counts has a value that both sides use."""
    ours, theirs = sides
    keys = filter(counts, set().union(*ours, *theirs))
    return all({run.get(key) for run in ours} & {run.get(key) for run in theirs} for key in keys)
