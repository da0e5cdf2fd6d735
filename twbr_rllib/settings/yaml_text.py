"""YAML as people type it: version 1.2, so that `3e-4` is a number, and with tabs allowed."""

import re
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from twbr_rllib.errors import InputError

MAX_FILE_BYTES = 1_000_000
MAX_DEPTH = 32
_MAX_EXPANDED = 2 * MAX_FILE_BYTES  # values and characters, with every alias written out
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
        yaml = YAML(typ="safe", pure=True)
        if (root := yaml.compose(text)) is None:
            return None
        _check_size(root, source)
        return yaml.constructor.construct_document(root)
    except InputError:
        raise
    except MarkedYAMLError as error:
        cause = "; ".join(filter(None, [error.context, error.problem]))
        raise InputError(f"{source}, line {error.problem_mark.line + 1}, is not valid YAML: {cause}.") from error
    except (YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid YAML: {error}") from error


def _check_size(root: Node, source: str) -> None:
    """Aliases can make a short text stand for a vast or endless value. Merges take that long even to build."""

    @cache
    def size(node: Node, depth: int) -> int:
        if depth > MAX_DEPTH:
            raise InputError(
                f"{source}, line {node.start_mark.line + 1}, is nested more than {MAX_DEPTH} levels deep. Check for "
                "a chain of aliases, or for an alias, such as *name, inside its anchor."
            )
        if isinstance(node, ScalarNode):
            return len(node.value)
        children = chain.from_iterable(node.value) if isinstance(node, MappingNode) else node.value
        return len(node.value) + sum(size(child, depth + 1) for child in children)

    if size(root, 0) > _MAX_EXPANDED:
        raise InputError(
            f"{source} stands for too many values: over {_MAX_EXPANDED:,} characters with its aliases written out."
        )


def _without_tabs(text: str, source: str) -> str:
    """Where all indentation is tabs, their width cannot change the meaning. Beside spaces it can."""
    indents = [re.match(r"[ \t]*(?=[^\s#])|", line)[0] for line in text.splitlines()]  # type: ignore[index]
    if {" ", "\t"} <= set("".join(indents)):
        line = next(number for number, indent in enumerate(indents, 1) if "\t" in indent)
        raise InputError(f"{source} is indented with spaces, but line {line} with a tab. Use spaces throughout.")
    return text.replace("\t", "    ")
