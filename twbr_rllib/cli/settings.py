"""`twbr settings`: every key, with its default and meaning."""

import json
import textwrap
from typing import Annotated, Any

import typer

from twbr_rllib.cli.console import JsonFlag, print_result
from twbr_rllib.errors import InputError


def command(
    part: Annotated[str, typer.Argument(metavar="[TEXT]", help="Show only the keys that contain this.")] = "",
    as_json: JsonFlag = False,
) -> None:
    """List every setting, with its default and meaning."""
    from twbr_rllib.settings.catalogue import catalogue
    from twbr_rllib.settings.plugins import did_you_mean
    from twbr_rllib.settings.resolve import shipped_presets
    from twbr_rllib.settings.sweep import shipped_sweeps

    entries = {key: entry for key, entry in catalogue().items() if part.lower() in key.lower()}
    if not entries:
        raise InputError(f"No setting contains `{part}`.{did_you_mean(part, catalogue())}")
    methods, sweeps = shipped_presets(), list(shipped_sweeps())
    lines = [_describe(key, entry) for key, entry in entries.items()]
    if not part:
        lines += ["\nMethods:", *(f"    {name}: {json.dumps(values)}" for name, values in methods.items())]
        lines += [f"\nShipped sweeps: {', '.join(sweeps)}"]
    print_result({"settings": entries, "methods": methods, "sweeps": sweeps}, "\n".join(lines), as_json=as_json)


def _describe(key: str, entry: dict[str, Any]) -> str:
    default = "(required)" if entry["required"] else json.dumps(entry["default"])
    return f"{key}: {default}\n{textwrap.fill(entry['meaning'], 100, initial_indent='    ', subsequent_indent='    ')}"
