"""From the values that a user gave to the settings of one run."""

from collections.abc import Mapping
from typing import Any

from twbr_rllib.settings.keys import merge, nest
from twbr_rllib.settings.presets import Methods, method_name, preset
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.validation import validated


def resolve_run(values: Mapping[str, Any], methods: Methods | None = None) -> RunSettings:
    """Nested or dotted `values` go over the preset of their `method`: a shipped one, or one of `methods`."""
    given = nest(values)
    method = method_name(given.get("method", RunSettings.model_fields["method"].default), methods or {})
    return validated(RunSettings, merge(preset(method, methods or {}), given, {"method": method}))
