"""Every key of a sweep file, as `twbr settings` lists it."""

from typing import Any

from pydantic_core import to_jsonable_python

from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.schema import all_fields, section_of
from twbr_rllib.settings.sweep_keys import SweepKeys


def catalogue() -> dict[str, dict[str, Any]]:
    return {
        ".".join(key): {
            "default": None
            if field.is_required()
            else to_jsonable_python(field.get_default(call_default_factory=True)),
            "required": field.is_required(),
            "meaning": field.description or "",
        }
        for key, field in (*all_fields(SweepKeys), *all_fields(RunSettings))
        if section_of(field.annotation) is None
    }
