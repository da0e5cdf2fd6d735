"""What the data commands print."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from twbr_rllib.data.reading import Reading
from twbr_rllib.data.roles import listing


def summarise(reading: Reading, env: str | None) -> dict[str, Any]:
    """`transitions` counts the rows that a learner gets. Episodes and returns are as they were logged."""
    rows, files = reading.transitions, reading.files
    returns, terminated = (
        np.concatenate([getattr(file, name) for file in files]) for name in ("returns", "terminated")
    )
    return {
        "env": env,
        "transitions": len(rows),
        "dropped": sum(file.dropped for file in files),
        "episodes": len(returns),
        "terminals": int(terminated.sum()),
        "timeouts": int((~terminated).sum()),
        "mean_return": float(returns.mean()),
        "min_return": float(returns.min()),
        "max_return": float(returns.max()),
        "observation_size": rows.observations.shape[1],
        "action_size": rows.actions.shape[1],
        "hash": rows.content_hash(),
        "warnings": reading.warnings,
        "files": [
            {"path": file.path, "format": file.format, "transitions": len(file.transitions)}
            | {"sample_time": file.sample_time, "columns": file.columns}
            for file in files
        ],
    }


def summary_text(summary: Mapping[str, Any]) -> str:
    facts = _lines(_facts(summary))
    warnings = [f"Warning: {warning}" for warning in summary["warnings"]] or ["No problems were found."]
    unchecked = [] if summary["env"] else ["Add --env to check sizes, bounds and time-outs against the environment."]
    return "\n".join([*facts, "", *warnings, *unchecked])


def columns_note(columns: Mapping[str, Sequence[str]], of: str = "the old data") -> str:
    """A line for each role, as `twbr data check` prints them. Empty for data that names no columns."""
    return "\n".join([f"Columns of {of}:", *_lines(_column_facts(columns))]) if columns else ""


def _lines(facts: Iterable[tuple[str, str]]) -> list[str]:
    return [f"{label:<21}{text}" for label, text in facts]


def _column_facts(columns: Mapping[str, Sequence[str]]) -> Iterator[tuple[str, str]]:
    return ((f"  {role}", listing(names)) for role, names in columns.items())


def _facts(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    first, *others = summary["files"]
    formats = ", ".join(dict.fromkeys(file["format"] for file in summary["files"]))
    yield "Read", f"{first['path'].name}{f' and {len(others):,} more' if others else ''} ({formats})"
    yield from _column_facts(first["columns"])
    yield "Transitions", "{transitions:,} ({dropped:,} rows dropped)".format_map(summary)
    yield "Episodes", "{episodes:,} ({terminals:,} terminal, {timeouts:,} timed out)".format_map(summary)
    yield "Mean return", "{mean_return:.6g} (from {min_return:.6g} to {max_return:.6g})".format_map(summary)
    yield "Sizes", "observation {observation_size}, action {action_size}".format_map(summary)
    if first["sample_time"]:
        yield "Sample time", f"{first['sample_time']:.4g}"
    yield "Hash", summary["hash"]
