"""YAML as people type it: version 1.2, so that `3e-4` is a number, and with tabs allowed."""

import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from twbr_rllib.errors import InputError

MAX_FILE_BYTES = 1_000_000
_PASTED_SPACES = re.compile(r"^[ \xa0]+|(?<=[:,-])\xa0", re.MULTILINE)  # web pages lay text out with no-break spaces


def read_yaml(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over {MAX_FILE_BYTES:,} bytes, the limit of a sweep file. Is it the data?")
        return parse_yaml(path.read_text(encoding="utf-8-sig"), source=str(path))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Give a YAML file, saved as UTF-8.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def parse_yaml(text: str, *, source: str) -> Any:
    text = _without_tabs(_PASTED_SPACES.sub(lambda found: " " * len(found[0]), text), source)
    try:
        document = YAML(typ="safe", pure=True).load(text)
    except MarkedYAMLError as error:
        cause = "; ".join(filter(None, [error.context, error.problem]))
        raise InputError(f"{source}, line {error.problem_mark.line + 1}, is not valid YAML: {cause}.") from error
    except (YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid YAML: {error}") from error
    _check_size(document, source)
    return document


def _check_size(document: Any, source: str) -> None:
    """Aliases can make a short text stand for a vast or endless value."""
    waiting = [document]
    for _ in range(MAX_FILE_BYTES):
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
        if not waiting or len(waiting) > MAX_FILE_BYTES:
            break
    if waiting:
        raise InputError(f"{source} stands for too many values. Check for an alias, such as *name, inside its anchor.")


def _without_tabs(text: str, source: str) -> str:
    """Where all indentation is tabs, their width cannot change the meaning. Beside spaces it can."""
    indents = [re.match(r"[ \t]*(?=[^\s#])|", line)[0] for line in text.splitlines()]  # type: ignore[index]
    if {" ", "\t"} <= set("".join(indents)):
        line = next(number for number, indent in enumerate(indents, 1) if "\t" in indent)
        raise InputError(f"{source} is indented with spaces, but line {line} with a tab. Use spaces throughout.")
    return text.replace("\t", "    ")
