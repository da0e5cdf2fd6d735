"""Runs on the command line: how one is named and chosen, how it ended, and the command that follows it."""

import json
import math
import shlex
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from twbr_rllib.errors import InputError
from twbr_rllib.records.folder import ResultsFolder, Row, SavedResults
from twbr_rllib.records.rows import Answer, Status
from twbr_rllib.settings.keys import flatten
from twbr_rllib.settings.plugins import did_you_mean
from twbr_rllib.settings.yaml_text import parse_yaml
from twbr_rllib.sweep.locks import has_driver
from twbr_rllib.sweep.numeric_paths import mixed_paths_notes

MAX_LISTED_RUNS = 20
ANSWERS = {Answer.CERTIFIED: "certified", Answer.BETTER_SO_FAR: "better so far", Answer.KEEP_CONTROLLER: "keep"}

_MAX_LISTED_COMMANDS = 5
_STEP_COLUMNS = ("steps_collect", "steps_prior", "steps_gate", "steps_trial")


def cell_label(row: Mapping[str, Any]) -> str:
    shift = f"{row['shift_kind']}={row['shift_level']:g}" if row["shift_kind"] else ""
    return " ".join(filter(None, [row["env"], shift, row["method"], row["variant"]]))


def run_label(row: Mapping[str, Any]) -> str:
    return f"{cell_label(row)} seed={row['seed']}"


def number(value: float | None, digits: int = 1) -> str:
    return "-" if value is None or math.isnan(value) else f"{value:.{digits}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def with_failures(text: str, failures: int | None) -> str:
    return text if failures is None else f"{text} ({counted(failures, 'failure')})"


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
    endings = _ending(folder, ordered[0]) if len(ordered) == 1 else _to_certify(folder, ordered)
    lines = [*_means(ordered), *_unfinished(ordered), *mixed_paths_notes(ordered), f"{folder.path}: {headline}"]
    if (counts["running"] or counts["waiting"]) and not has_driver(folder):
        lines.append("No command is working on it. Run the sweep again to go on.")
    text = "\n".join([*lines, *endings])
    return {"folder": str(folder.path), **counts, "runs": [brief(row) for row in ordered]}, text


def describe_run(folder: ResultsFolder, run_id: str) -> tuple[dict[str, Any], str]:
    row, policy = folder.runs(run_id)[run_id], folder.policy(run_id)
    paths = {"folder": str(folder.path), "policy": str(policy) if policy.exists() else None}
    places = [f"{name.capitalize()}: {path}" for name, path in paths.items() if path]
    text = "\n".join([*_means([row]), *mixed_paths_notes(folder.runs().values()), *places, *_ending(folder, row)])
    return brief(row) | paths | {"next_command": next_command(folder, row)}, text


def brief(row: Row) -> Row:
    return {name: value for name, value in row.items() if name not in ("settings", "versions")}


def _ending(folder: ResultsFolder, row: Row) -> list[str]:
    """Nothing for a run that has not finished, or that an earlier release finished."""
    if row["status"] != Status.FINISHED or row["statement"] is None:
        return []
    command = next_command(folder, row)
    lines = [textwrap.fill(row["statement"], 100), _failures(row), _account(row), command and f"Next: {command}"]
    return ["", *filter(None, lines)]


def _failures(row: Row) -> str:
    """Without a gate the candidates play as deployed policies, so the column of their failures is 0."""
    by_candidates = "" if row["allowance"] is None else f", {row['candidate_failures']:,} of them by candidates"
    shield = "" if row["takeovers"] is None else f" The shield gave {counted(row['takeovers'], 'step')} to the prior."
    return f"Failures: {row['failures']:,} in all{by_candidates}.{shield}"


def _account(row: Row) -> str | None:
    if row["allowance"] is None:
        return None
    lowest = row["lowest_balance"]
    use = "No candidate played" if lowest is None else f"After their episodes its lowest balance was {lowest:.5g}"
    return f"Account: candidates had an allowance of {row['allowance']:.5g}. {use}."


def _to_certify(folder: ResultsFolder, rows: Iterable[Row]) -> list[str]:
    waiting = [row for row in rows if row["answer"] == Answer.BETTER_SO_FAR]
    lines = [
        f"  {next_command(folder, row)}  # {run_label(row)}: up to {counted(row['episodes_needed'], 'episode')}"
        for row in waiting[:_MAX_LISTED_COMMANDS]
    ]
    if more := len(waiting) - len(lines):
        lines.append(f"  ... and {more} more, whose `answer` in runs.parquet is better_so_far.")
    return ["", "To certify a policy that is better so far:", *lines] if lines else []


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]


def _means(rows: Iterable[Row]) -> list[str]:
    cells = defaultdict(list)
    for row in rows:
        if row["status"] == Status.FINISHED:
            cells[cell_label(row)].append(row)
    table = [
        ["Means over finished runs", "seeds", "prior return", "final return", "admit rate", "all failures", "answers"]
    ]
    for label, runs in cells.items():
        returns = [number(_mean(runs, column)) for column in ("prior_return", "final_return")]
        failures = [run["failures"] for run in runs]
        outcomes = ["-" if None in failures else f"{sum(failures):,}", _tally(runs)]
        table.append([label, str(len(runs)), *returns, number(_mean(runs, "admit_rate"), 2), *outcomes])
    return [*_aligned(table), *_source([run for runs in cells.values() for run in runs]), ""] if cells else []


def _tally(rows: Iterable[Row]) -> str:
    answers = Counter(row["answer"] for row in rows)
    return ", ".join(f"{answers[answer]} {words}" for answer, words in ANSWERS.items() if answers[answer]) or "-"


def _source(rows: Sequence[Row]) -> list[str]:
    unaudited = sum(row["returns_from"] == "budget" for row in rows)
    where = "The" if unaudited == len(rows) else f"In {unaudited} of these {len(rows)} runs, the"
    return [f"{where} returns come from the budget's own episodes, and not from audits."] if unaudited else []


def _mean(rows: list[Row], column: str) -> float | None:
    values = [row[column] for row in rows if row[column] is not None]
    return fmean(values) if values else None


def _unfinished(rows: Iterable[Row]) -> list[str]:
    lines = [_state(row) for row in rows if row["status"] != Status.FINISHED and not row["stopped_early"]]
    more = len(lines) - MAX_LISTED_RUNS
    return [*lines[:MAX_LISTED_RUNS], f"... and {more} more, in runs.parquet."] if more > 0 else lines


def _state(row: Row) -> str:
    steps = sum(row[column] or 0 for column in _STEP_COLUMNS)  # older tables have no trials
    return f"{run_label(row)}: {row['status']} at step {steps:,} of {row['budget']:,}. {why_unfinished(row)}".strip()


def next_command(folder: ResultsFolder, run: Row) -> str | None:
    """None where there is nothing to certify, and no certified policy that has an ONNX form."""
    if run["answer"] == Answer.BETTER_SO_FAR:
        return certify_command(folder, run)
    if run["answer"] == Answer.KEEP_CONTROLLER:
        return None
    if not folder.policy(run["run_id"]).exists() or json.loads(run["settings"])["linear"]["enabled"]:
        return None
    return shlex.join(["twbr", "export", _as_typed(folder), run["run_id"], "--out", "deploy"])


def certify_command(folder: ResultsFolder, run: Row) -> str:
    if isinstance(folder, SavedResults):
        return "algo.certify()"
    if is_batch_folder(folder):
        return batch_certify_command(folder)
    return shlex.join(["twbr", "certify", _as_typed(folder), run["run_id"]])


def batch_certify_command(folder: ResultsFolder) -> str:
    return shlex.join(["twbr", "batch", "propose", _as_typed(folder), "--certify"])


def is_batch_folder(folder: ResultsFolder) -> bool:
    from twbr_rllib.batch.folder import BatchFolder  # slow to import, and `twbr status` seldom needs it

    return folder.path.local is not None and BatchFolder(folder.path.local).exists


def _as_typed(folder: ResultsFolder) -> str:
    """From the working folder, if it lies below that and would not be read as an option or a home folder."""
    path = folder.path.absolute()
    if path.local and path.local.is_relative_to(Path.cwd()):
        relative = str(path.local.relative_to(Path.cwd()))
        if not relative.startswith(("-", "~")):
            return relative
    return str(path)


def choose_run(folder: ResultsFolder, selectors: Sequence[str]) -> Row:
    """A selector is the start of a run's id, or KEY=VALUE of its settings."""
    runs = sorted(folder.runs().values(), key=run_label)
    if not runs:
        raise InputError(f"{folder.path} holds no runs. Give the folder that `twbr run` or `twbr sweep` wrote.")
    keys = {key for run in runs for key in _settings(run)}
    for key in (selector.partition("=")[0].strip() for selector in selectors if "=" in selector):
        if not any(f"{known}.".startswith(f"{key}.") for known in keys):
            raise InputError(f"`{key}` is not a setting of these runs.{did_you_mean(key, keys)}")
    chosen = [run for run in runs if all(_matches(run, selector) for selector in selectors)]
    if len(chosen) == 1:
        return chosen[0]
    problem = f"{len(chosen)} runs match" if chosen else f"No run matches {' '.join(selectors)}"
    lines = [f"  {run['run_id']}  {run_label(run)}  ({run['status']})" for run in chosen or runs]
    if len(lines) > MAX_LISTED_RUNS:
        lines[MAX_LISTED_RUNS:] = [f"  ... and {len(lines) - MAX_LISTED_RUNS} more, in runs.parquet."]
    raise InputError("\n".join([f"{problem}. After the folder, give a run's id, or settings such as seed=0:", *lines]))


def _matches(run: Row, selector: str) -> bool:
    key, is_setting, text = (part.strip() for part in selector.partition("="))
    if not is_setting:
        return run["run_id"].startswith(key.lower())
    if f", {key}={text}, " in f", {run['variant']}, ":  # as the list of runs prints it
        return True
    settings = _settings(run)
    return key in settings and settings[key] in (text, parse_yaml(text, source=selector))


def _settings(run: Row) -> dict[str, Any]:
    """By dotted key."""
    return {".".join(path): value for path, value in flatten(json.loads(run["settings"])).items()}
