"""What the settings' types say about a key: whether it exists, what it holds, and what a misspelling meant."""

from collections.abc import Iterator, Mapping, Sequence
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from twbr_rllib.settings.plugins import did_you_mean

Key = tuple[str, ...]

ANY_NAME = "NAME"  # stands for a name that the user chooses, as in `priors.NAME.path`


def section_of(hint: Any) -> type[BaseModel] | None:
    """The group of settings that a type can hold."""
    return next((one for one in _alternatives(hint) if isinstance(one, type) and issubclass(one, BaseModel)), None)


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
    return f"There is no setting `{dotted}`.{hint} `twbr settings` lists them all."


def _mapped_hint(hint: Any) -> Any:
    return next((get_args(one)[1] for one in _alternatives(hint) if get_origin(one) in (dict, Mapping)), None)


def _alternatives(hint: Any) -> list[Any]:
    if get_origin(hint) is Annotated:
        return _alternatives(get_args(hint)[0])
    if get_origin(hint) in (Union, UnionType):
        return [one for member in get_args(hint) for one in _alternatives(member)]
    return [hint]
