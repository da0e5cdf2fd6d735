"""Which of a stored run's settings differ from those that it is to go on with."""

from collections.abc import Iterator, Mapping
from typing import Any

from twbr_rllib.checkpoints import version1
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.schema import Section

_UNSET = "not set"


def changed_settings(then: Mapping[str, Any], now: Mapping[str, Any], settings: RunSettings) -> list[str]:
    """A clause for each. `now` is a dump of `settings`, in the same form as `then`."""
    return list(_changes(version1.settings_like(then, now) if version1.is_version_1(then) else then, now, settings))


def _changes(then: Mapping[str, Any], now: Mapping[str, Any], owner: Any, path: str = "") -> Iterator[str]:
    """A setting that the checkpoint's release did not have is no change while it keeps its default."""
    fields = type(owner).model_fields if isinstance(owner, Section) else {}
    parts = dict(owner) if isinstance(owner, Section | Mapping) else {}
    for key in {**then, **now}:
        old, new = then.get(key, _UNSET), now.get(key, _UNSET)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _changes(old, new, parts.get(key), f"{path}{key}.")
        elif old != new and (key in then or key not in fields or parts[key] != fields[key].default):
            yield f"`{path}{key}` was {old} and is {new}"
