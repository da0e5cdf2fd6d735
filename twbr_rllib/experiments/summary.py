"""Runs as text: how one is named, and how far a folder's sweep is."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from twbr_rllib.errors import InputError
from twbr_rllib.experiments.folder import ResultsFolder, Row
from twbr_rllib.experiments.locks import has_driver
from twbr_rllib.records.rows import Status

MAX_LISTED_RUNS = 20


def cell_label(row: Mapping[str, Any]) -> str:
    shift = f"{row['shift_kind']}={row['shift_level']:g}" if row["shift_kind"] else ""
    return " ".join(filter(None, [row["env"], shift, row["method"], row["variant"]]))


def run_label(row: Mapping[str, Any]) -> str:
    return f"{cell_label(row)} seed={row['seed']}"


def number(value: float | None, digits: int = 1) -> str:
    return "-" if value is None or math.isnan(value) else f"{value:.{digits}f}"


def why_unfinished(row: Row) -> str:
    return "Other samples of the search did better." if row["stopped_early"] else row["error"] or ""


def opening_line(name: str, total: int, settled: Sequence[Row]) -> str:
    tally = Counter("stopped early" if row["stopped_early"] else row["status"] for row in settled)
    before = [
        f"{tally.pop(Status.FINISHED, 0)} finished",
        *(f"{count} {state}" for state, count in sorted(tally.items())),
    ]
    return f"{name}: {total - len(settled)} to run, {' and '.join(before)} before."


def folder_status(folder: ResultsFolder) -> tuple[dict[str, Any], str]:
    """As an object for `--json`, and as text."""
    if not folder.has_tables:
        raise InputError(f"{folder.path} holds no results: it has no runs.parquet. Give the folder that a sweep wrote.")
    rows = folder.runs()
    tally = Counter(row["status"] for row in rows.values())
    counts = {str(status): tally[status] for status in Status} | {"waiting": len(set(folder.planned()) - rows.keys())}
    ordered = sorted(rows.values(), key=lambda row: (row["env"], row["shift_level"], cell_label(row), row["seed"]))
    headline = ", ".join(f"{count} {status}" for status, count in counts.items() if count) or "no runs"
    lines = [*_means(ordered), *_unfinished(ordered), f"{folder.path}: {headline}"]
    if (counts["running"] or counts["waiting"]) and not has_driver(folder):
        lines.append("No command is working on it. Run the sweep again to go on.")
    return {"folder": str(folder.path), **counts, "runs": [brief(row) for row in ordered]}, "\n".join(lines)


def describe_run(folder: ResultsFolder, run_id: str) -> tuple[dict[str, Any], str]:
    row, policy = folder.runs(run_id)[run_id], folder.policy(run_id)
    paths = {"folder": str(folder.path), "policy": str(policy) if policy.exists() else None}
    lines = [*_means([row]), *(f"{name.capitalize()}: {path}" for name, path in paths.items() if path)]
    return brief(row) | paths, "\n".join(lines)


def brief(row: Row) -> Row:
    return {name: value for name, value in row.items() if name not in ("settings", "versions")}


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]


def _means(rows: Iterable[Row]) -> list[str]:
    cells = defaultdict(list)
    for row in rows:
        if row["status"] == Status.FINISHED:
            cells[cell_label(row)].append(row)
    table = [["Means over finished runs", "seeds", "prior return", "final return", "admit rate"]]
    for label, runs in cells.items():
        returns = [number(_mean(runs, column)) for column in ("prior_return", "final_return")]
        table.append([label, str(len(runs)), *returns, number(_mean(runs, "admit_rate"), 2)])
    return [*_aligned(table), ""] if cells else []


def _mean(rows: list[Row], column: str) -> float | None:
    values = [row[column] for row in rows if row[column] is not None]
    return fmean(values) if values else None


def _unfinished(rows: Iterable[Row]) -> list[str]:
    lines = [_state(row) for row in rows if row["status"] != Status.FINISHED and not row["stopped_early"]]
    more = len(lines) - MAX_LISTED_RUNS
    return [*lines[:MAX_LISTED_RUNS], f"... and {more} more, in runs.parquet."] if more > 0 else lines


def _state(row: Row) -> str:
    steps = row["steps_collect"] + row["steps_prior"] + row["steps_gate"]
    return f"{run_label(row)}: {row['status']} at step {steps:,} of {row['budget']:,}. {why_unfinished(row)}".strip()
