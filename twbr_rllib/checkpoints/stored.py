"""What a checkpoint may hold: the state that `state.yaml` declares, and the names of what the settings rebuild.

Bounds, outside priors and feature maps are only named, since they run the user's code, which a file must never choose.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from twbr_rllib.bounds.binomial import BINOMIAL
from twbr_rllib.bounds.catalog import BOUNDS, find_bound
from twbr_rllib.bounds.interval import Bound
from twbr_rllib.checkpoints import version1
from twbr_rllib.linear.features import Features
from twbr_rllib.linear.policy import LinearPolicy
from twbr_rllib.policies.imported import ImportedPolicy
from twbr_rllib.policies.modes import without_noise
from twbr_rllib.policies.residual import ResidualPolicy
from twbr_rllib.policies.scripted import ScriptedPolicy
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.schema import Section
from twbr_rllib.settings.yaml_text import read_yaml

FORMAT_VERSION = 2

_SHIPPED_BOUNDS = (BINOMIAL, *BOUNDS.values())
_SECTIONS = {RunSettings: "the settings"} | {
    field.annotation: f"the settings `{key}`" for key, field in RunSettings.model_fields.items()
}


@dataclass(frozen=True)
class Declaration:
    class_name: str  # module:class
    attributes: dict[str, str]  # by the name that each is stored under


@cache
def declarations() -> dict[str, Declaration]:
    """By tag. Loading builds these classes and no others."""
    declared: dict[str, Declaration] = {}
    for tag, entry in read_yaml(Path(__file__).with_name("state.yaml")).items():
        inherited = declared[entry["extends"]].attributes if "extends" in entry else {}
        words = (word.rpartition("=") for word in entry.get("state", "").split())
        own = {name or attribute.lstrip("_"): attribute for name, _, attribute in words}
        declared[tag] = Declaration(f"twbr_rllib.{entry['class']}", inherited | own)
    return declared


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
    if isinstance(whole, ResidualPolicy):
        yield from _parts(whole.prior)
    if isinstance(whole, LinearPolicy):
        yield whole.features
    if isinstance(whole, RunSettings):
        yield from vars(whole).values()
        if whole.gate.bound:
            yield find_bound(whole.gate.bound)
