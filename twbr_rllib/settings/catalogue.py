"""Every key of a sweep file, as `twbr settings` lists it, and the few that it shows first."""

from collections.abc import Iterable, Iterator
from typing import Any, get_args

from pydantic_core import to_jsonable_python

from twbr_rllib.settings.derived import DERIVED_KEYS
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.schema import all_fields, section_of
from twbr_rllib.settings.sweep_keys import SweepKeys

# What most users set, in the order of a sweep file. `twbr settings` shows the others only when asked.
MAIN_KEYS = (
    *("env", "env_config", "code", "data.paths", "data.recipe", "priors.NAME.path", "priors.NAME.policy"),
    *("limits.observations", "limits.action_change"),
    *("shift.kind", "shift.level", "budget", "method", "seeds", "grid"),
    *("gate.epsilon", "gate.delta", "gate.failure_return", "gate.allowance", "gate.max_failures"),
    *("learner.update_ratio", "networks.hidden", "pretrain.action_noise", "resources.max_concurrent_trials"),
)


def catalogue() -> dict[str, dict[str, Any]]:
    return {
        ".".join(key): {
            "default": None
            if field.is_required()
            else to_jsonable_python(field.get_default(call_default_factory=True)),
            "required": field.is_required(),
            "derived": ".".join(key) in DERIVED_KEYS,
            "meaning": " ".join((field.description or "").split()),
            "most": next(_upper_limits([field, field.annotation]), None),
        }
        for key, field in (*all_fields(SweepKeys), *all_fields(RunSettings))
        if field.description or section_of(field.annotation) is None  # `env` is both a key and a group
    }


def _upper_limits(parts: Iterable[Any]) -> Iterator[float]:
    """From the constraints anywhere in a field or its type. That of a list applies to each of its numbers."""
    for part in parts:
        if hasattr(part, "le"):
            yield part.le
        yield from _upper_limits(getattr(part, "metadata", get_args(part)))
