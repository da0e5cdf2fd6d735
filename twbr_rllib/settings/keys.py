"""Settings as plain mappings: dotted keys become nested ones, and one layer goes over another."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from twbr_rllib.errors import InputError
from twbr_rllib.settings.residual import Ends
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.schema import Key, child_hint, is_free_form, section_of
from twbr_rllib.settings.yaml_text import MAX_DEPTH

Values = dict[str, Any]


def nest(values: Mapping[Any, Any], hint: Any = RunSettings, prefix: Key = ()) -> Values:
    """`{"Gate.delta": 1}` becomes `{"gate": {"delta": 1}}`. Names that the user chose keep their case."""
    if len(prefix) > MAX_DEPTH:
        raise InputError(f"A key under `{prefix[0]}` is nested more than {MAX_DEPTH} levels deep. Shorten it.")
    nested: Values = {}
    for key, value in values.items():
        is_column = child_hint(hint, str(key)) == Ends  # a historian's tag may have dots
        name, dot, rest = (str(key), "", "") if is_column else str(key).partition(".")
        name = _spelling(name, hint)
        inner = child_hint(hint, name)
        if dot:
            value = nest({rest: value}, inner, (*prefix, name))
        elif isinstance(value, Mapping) and not is_free_form(inner):
            value = nest(value, inner, (*prefix, name))
        nested[name] = _join(nested[name], value, inner, (*prefix, name)) if name in nested else value
    return nested


def merge(*layers: Mapping[str, Any], hint: Any = RunSettings) -> Values:
    """Nested layers, of which the last wins. A mapping changes only the keys that it names."""
    merged: Values = {}
    for layer in layers:
        for name, value in layer.items():
            if isinstance(value, Mapping):
                inner = child_hint(hint, name)
                value = merge(_long_form(merged.get(name), inner), value, hint=inner)
            merged[name] = value
    return merged


def flatten(values: Mapping[str, Any]) -> dict[Key, Any]:
    return dict(_leaves(values, ()))


def overlap(one: Key, other: Key) -> bool:
    """Whether the keys are equal, or one lies inside the other."""
    return one[: len(other)] == other[: len(one)]


def _leaves(values: Mapping[str, Any], prefix: Key) -> Iterator[tuple[Key, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping) and value:
            yield from _leaves(value, (*prefix, str(name)))
        else:
            yield (*prefix, str(name)), value


def _spelling(name: str, hint: Any) -> str:
    section = section_of(hint)
    return name.lower() if section and name.lower() in section.model_fields else name


def _join(one: Any, other: Any, hint: Any, key: Key) -> Values:
    """Two entries of one mapping, such as `gate` and `gate.delta`, which must not set the same thing."""
    first, second = _long_form(one, hint), _long_form(other, hint)
    if not (first or one == {}) or not (second or other == {}):
        raise InputError(f"`{'.'.join(key)}` is set twice. Keep one of the two.")
    shared = first.keys() & second.keys()
    return {**first, **second} | {
        name: _join(first[name], second[name], child_hint(hint, name), (*key, name)) for name in shared
    }


def _long_form(value: Any, hint: Any) -> Mapping[str, Any]:
    """Spells out a shorthand such as `data: logs.csv`, so that `data.reward` adds to it."""
    if isinstance(value, Mapping):
        return value
    try:
        section = section_of(hint)
        return section.model_validate(value).model_dump(exclude_unset=True) if section and value else {}
    except ValidationError:
        return {}
