"""Validation whose errors speak of the keys that the user typed."""

import reprlib
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from twbr_rllib.errors import InputError
from twbr_rllib.settings.schema import Key, child_hint, unknown_key

Model = TypeVar("Model", bound=BaseModel)


def validated(section: type[Model], values: Mapping[str, Any]) -> Model:
    try:
        return section.model_validate(values)
    except ValidationError as error:
        sentences: dict[Key, str] = {}  # the first for each key: a union reports once for each alternative
        for problem in error.errors():
            key = _typed_key(section, problem)
            sentences.setdefault(key, _explain(section, key, problem))
        raise InputError("\n".join(sentences.values())) from error


def _typed_key(section: type[BaseModel], problem: ErrorDetails) -> Key:
    """The problem's place, without list positions or the names of a union's alternatives."""
    hint: Any = section
    key: Key = ()
    for position, part in enumerate(map(str, problem["loc"]), 1):
        inner = child_hint(hint, part)
        if inner is not None or (problem["type"] == "extra_forbidden" and position == len(problem["loc"])):
            hint, key = inner, (*key, part)
    return key


def _explain(section: type[BaseModel], key: Key, problem: ErrorDetails) -> str:
    dotted = ".".join(key)
    if problem["type"] == "extra_forbidden":
        return unknown_key(key, section)
    if problem["type"] == "missing":
        return f"`{dotted}` is missing. `twbr settings` says what it takes."
    reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
    if problem["type"] == "model_type":
        reason = "it should be a mapping of settings, such as `{key: value}`"
    if problem["type"] == "value_error" and isinstance(problem["input"], Mapping | BaseModel):
        return f"In `{dotted}`: {reason}." if key else f"{reason}."
    return f"`{dotted}` cannot be {reprlib.repr(problem['input'])}: {reason.replace('Input should', 'it should')}."
