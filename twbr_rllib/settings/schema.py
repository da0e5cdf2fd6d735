"""The base of all settings, what their types say about a key, and errors that name the key that the user typed."""

import reprlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, ValidatorFunctionWrapHandler, field_validator
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from twbr_rllib.errors import InputError
from twbr_rllib.settings.plugins import did_you_mean

Key = tuple[str, ...]
Model = TypeVar("Model", bound=BaseModel)

ANY_NAME = "NAME"  # stands for a name that the user chooses, as in `priors.NAME.path`


class Section(BaseModel):
    """Immutable, and strict about unknown keys. Each field's docstring is what `twbr settings` prints."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @field_validator("*", mode="wrap")
    @classmethod
    def _refuse_flags_as_numbers(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """Pydantic would read `true` as 1."""
        result = validate(value)
        is_list = isinstance(value, list | tuple) and isinstance(result, list | tuple)
        for typed, read in zip(value, result, strict=False) if is_list else [(value, result)]:
            if isinstance(typed, bool) and type(read) in (int, float):
                raise ValueError("it should be a number")
        return result


def section_of(hint: Any) -> type[BaseModel] | None:
    """The group of settings that a type can hold."""
    return next((one for one in _alternatives(hint) if isinstance(one, type) and issubclass(one, BaseModel)), None)


@cache
def child_hint(hint: Any, name: str) -> Any:
    """The type one level down: `Any` inside a free-form mapping, and None where there is no such key."""
    if section := section_of(hint):
        if name in section.model_fields:
            return section.model_fields[name].annotation
        return Any if section.model_config.get("extra") == "allow" else None
    return Any if hint is Any else _mapped_hint(hint)


def hint_at(hint: Any, key: Key) -> Any:
    for name in key:
        hint = child_hint(hint, name)
    return hint


def holds_list(hint: Any) -> bool:
    return any((get_origin(one) or one) in (list, tuple, Sequence) for one in _alternatives(hint))


def is_free_form(hint: Any) -> bool:
    """Such as `env_config`, whose keys belong to the user's code."""
    return hint is Any or (_mapped_hint(hint) is not None and is_free_form(_mapped_hint(hint)))


def all_fields(section: type[BaseModel], prefix: Key = ()) -> Iterator[tuple[Key, FieldInfo]]:
    """Every key, each group before its members."""
    for name, field in section.model_fields.items():
        yield (*prefix, name), field
        if inner := section_of(field.annotation):
            yield from all_fields(inner, (*prefix, name))
        elif inner := section_of(_mapped_hint(field.annotation)):
            yield from all_fields(inner, (*prefix, name, ANY_NAME))


def unknown_key(key: Key, section: type[BaseModel]) -> str:
    """The message for a key that does not exist. It may be misspelt, or be in the wrong group."""
    known = [found for found, _ in all_fields(section)]
    misplaced = [".".join(found) for found in known if found[-1] == key[-1].lower()]
    dotted = ".".join(key)
    hint = did_you_mean(dotted, misplaced or map(".".join, known))
    if misplaced and not hint:
        hint = f" Did you mean `{'` or `'.join(misplaced)}`?"
    return f"There is no setting `{dotted}`.{hint} `twbr settings --all` lists them all."


def validated(section: type[Model], values: Mapping[str, Any]) -> Model:
    try:
        return section.model_validate(values)
    except ValidationError as error:
        sentences: dict[Key, str] = {}  # the first for each key: a union reports once for each alternative
        for problem in error.errors():
            key = _typed_key(section, problem)
            sentences.setdefault(key, _explain(section, key, problem))
        raise InputError("\n".join(sentences.values())) from error


def _mapped_hint(hint: Any) -> Any:
    return next((get_args(one)[1] for one in _alternatives(hint) if get_origin(one) in (dict, Mapping)), None)


@cache
def _alternatives(hint: Any) -> list[Any]:
    if get_origin(hint) is Annotated:
        return _alternatives(get_args(hint)[0])
    if get_origin(hint) in (Union, UnionType):
        return [one for member in get_args(hint) for one in _alternatives(member)]
    return [hint]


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
        return f"`{dotted}` is missing. `twbr settings {dotted}` says what it takes."
    reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
    if problem["type"] == "model_type":
        reason = "it should be a mapping of settings, such as `{key: value}`"
    if problem["type"] == "value_error" and isinstance(problem["input"], Mapping | BaseModel):
        return f"In `{dotted}`: {reason}." if key else f"{reason}."
    return f"`{dotted}` cannot be {reprlib.repr(problem['input'])}: {reason.replace('Input should', 'it should')}."
