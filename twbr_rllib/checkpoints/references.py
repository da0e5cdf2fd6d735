"""What the settings rebuild, and so a checkpoint only names: the settings, bounds, outside priors and feature maps.

Several of these run the user's code, which a stored file must never choose.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from twbr_rllib.bounds.binomial import BINOMIAL
from twbr_rllib.bounds.catalog import BOUNDS, find_bound
from twbr_rllib.bounds.interval import Bound
from twbr_rllib.checkpoints import version1
from twbr_rllib.linear.features import Features
from twbr_rllib.linear.policy import LinearPolicy
from twbr_rllib.policies.imported import ImportedPolicy
from twbr_rllib.policies.modes import without_noise
from twbr_rllib.policies.scripted import ScriptedPolicy
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.schema import Section

_SHIPPED_BOUNDS = (BINOMIAL, *BOUNDS.values())
_SECTIONS = {RunSettings: "the settings"} | {
    field.annotation: f"the settings `{key}`" for key, field in RunSettings.model_fields.items()
}


def name_of(value: Any) -> str | None:
    """None for what is stored by value."""
    if isinstance(value, Section):
        return _SECTIONS.get(type(value))
    if isinstance(value, Bound):
        return f"the bound `{value.name}`" if value in _SHIPPED_BOUNDS else "the user's bound"
    if isinstance(value, ImportedPolicy | ScriptedPolicy):
        return f"the prior {value.hash}"
    return f"the feature map {value.hash}" if isinstance(value, Features) else None


def by_name(known: Iterable[Any]) -> dict[str, Any]:
    """Settings bring their sections and their bound, and a linear policy its feature map."""
    parts = (part for whole in (*_SHIPPED_BOUNDS, *known) for part in _parts(whole))
    return {name: part for part in parts if (name := name_of(part))}


def _parts(whole: Any) -> Iterator[Any]:
    yield whole
    if isinstance(whole, ImportedPolicy | ScriptedPolicy):
        # A run from version 1 keeps the noise that its priors were measured with, and may be given a later run's state.
        yield from (version1.as_it_played(whole), without_noise(whole))
    if isinstance(whole, LinearPolicy):
        yield whole.features
    if isinstance(whole, RunSettings):
        yield from vars(whole).values()
        if whole.gate.bound:
            yield find_bound(whole.gate.bound)
