"""`twbr settings`: the keys of a sweep file, with their defaults and meanings."""

import json
import textwrap
from typing import Annotated, Any

import typer

from twbr_rllib.cli.console import JsonFlag, print_result
from twbr_rllib.errors import InputError


def command(
    part: Annotated[str, typer.Argument(metavar="[TEXT]", help="Show every key that contains this.")] = "",
    show_all: Annotated[bool, typer.Option("--all", help="Show the advanced settings too.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """List the main settings, with their defaults and meanings."""
    from twbr_rllib.settings.catalogue import MAIN_KEYS, catalogue
    from twbr_rllib.settings.plugins import did_you_mean
    from twbr_rllib.settings.resolve import shipped_presets
    from twbr_rllib.settings.sweep_file import shipped_sweeps

    known = catalogue()
    entries = {
        key: known[key] for key in (known if part or show_all or as_json else MAIN_KEYS) if part.lower() in key.lower()
    }
    if not entries:
        raise InputError(f"No setting contains `{part}`.{did_you_mean(part, known)}")
    methods, sweeps = shipped_presets(), list(shipped_sweeps())
    lines = [_describe(key, entry) for key, entry in entries.items()]
    if not part:
        presets = [f"    {name}: {json.dumps(values)}" for name, values in methods.items()]
        lines += ["\nMethods:", *presets] if show_all else ["", textwrap.fill(f"Methods: {', '.join(methods)}", 100)]
        lines += [f"\nShipped sweeps: {', '.join(sweeps)}"]
        if more := len(known) - len(entries):
            lines += [f"\n`twbr settings --all` shows {more} more settings, and what each method sets."]
    print_result({"settings": entries, "methods": methods, "sweeps": sweeps}, "\n".join(lines), as_json=as_json)


def _describe(key: str, entry: dict[str, Any]) -> str:
    default = "(required)" if entry["required"] else json.dumps(entry["default"])
    if entry["derived"]:
        default = f"derived, or {default} for a correction and the linear learner"
    most = "" if entry["most"] is None else f"  (at most {entry['most']:,})"
    meaning = textwrap.fill(entry["meaning"], 100, initial_indent="    ", subsequent_indent="    ")
    return f"{key}: {default}{most}\n{meaning}"
