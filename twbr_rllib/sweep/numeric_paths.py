"""Which arithmetic a run learned with. Each path rounds in its own way, and so gives other bytes for one run id."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from twbr_rllib.records.folder import Row
from twbr_rllib.records.rows import RunIdentity

_KEY = "numeric_paths"  # in a run's `versions`


def paths_of(row: Row) -> list[str]:
    """Several, if the run went on from a checkpoint on another kind of machine."""
    return json.loads(row["versions"]).get(_KEY, [])


def with_paths(identity: RunIdentity, paths: Iterable[str]) -> RunIdentity:
    return replace(identity, versions=json.dumps(json.loads(identity.versions) | {_KEY: list(dict.fromkeys(paths))}))


def mixed_paths_notes(rows: Iterable[Row]) -> list[str]:
    counts = Counter(path for row in rows for path in paths_of(row))
    if len(counts) < 2:
        return []
    tally = "; ".join(f"{path}: {count}" for path, count in sorted(counts.items()))
    return [
        f"The runs here took more than one numeric path ({tally}). Each result is valid, but repeats to the last bit "
        "only on its own path. For one path, give every node a C compiler and the same kind of CPU."
    ]
