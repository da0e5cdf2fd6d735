"""Choosing one run of a results folder on the command line."""

import json
from collections.abc import Sequence
from typing import Any

from twbr_rllib.errors import InputError
from twbr_rllib.records.folder import ResultsFolder, Row
from twbr_rllib.settings.keys import flatten
from twbr_rllib.settings.plugins import did_you_mean
from twbr_rllib.settings.yaml_text import parse_yaml
from twbr_rllib.sweep.summary import MAX_LISTED_RUNS, run_label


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
