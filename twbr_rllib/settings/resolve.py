"""From the values that a user gave, over a method's preset, to the settings of one run."""

from collections.abc import Mapping
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from twbr_rllib.errors import InputError
from twbr_rllib.settings.keys import Values, flatten, merge, nest, overlap
from twbr_rllib.settings.plugins import did_you_mean
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.schema import validated
from twbr_rllib.settings.yaml_text import read_yaml

Methods = Mapping[str, Mapping[str, Any]]

# With another value of these keys, a method, or one that is based on it, would be another method under its name.
_DEFINING_KEYS = {
    **dict.fromkeys(("online_only", "naive", "online_only_linear", "naive_linear"), ("replay.weight",)),
    **dict.fromkeys(("twbr_soft", "twbr_clipped"), ("replay.weight.type",)),
    "twbr_paper": ("kl.anchor", "replay.imagined_mass"),
    "twbr_fixed_anchor": ("kl.anchor",),
    "twbr_moving_threshold": ("replay.adaptive",),
    "twbr_no_rollouts": ("replay.imagined_mass",),
    "twbr_no_monitor": ("gate.enabled",),
    "twbr_no_regimes": ("regimes.enabled",),
    "darc": ("replay.reward", "mismatch.estimator.type"),
    **dict.fromkeys(("bc_par", "h2o"), ("learner.loss_term.type",)),
    "keep_prior": ("learner.update_ratio",),
    "oracle": ("mismatch.estimator",),
}


def resolve_run(values: Mapping[str, Any], methods: Methods | None = None) -> RunSettings:
    """Nested or dotted `values` go over the preset of their `method`: a shipped one, or one of `methods`."""
    given = nest(values)
    method = method_name(given.get("method", RunSettings.model_fields["method"].default), methods or {})
    return validated(RunSettings, merge(preset(method, methods or {}), given, {"method": method}))


def shipped_folder() -> Path:
    return Path(str(resources.files("twbr_sweeps")))


@cache
def shipped_presets() -> Methods:
    return read_yaml(shipped_folder() / "presets.yaml")


def method_name(typed: Any, methods: Methods) -> str:
    """The name as it was defined, whatever its letter case."""
    known = [*methods, *shipped_presets()]
    name = str(typed)
    if matches := [one for one in known if one == name] or [one for one in known if one.lower() == name.lower()]:
        return matches[0]
    raise InputError(f"There is no method `{name}`.{did_you_mean(name, known)} The methods are {', '.join(known)}.")


def preset(name: str, methods: Methods, built_on: tuple[str, ...] = ()) -> Values:
    """A method's settings, over those of its `base`."""
    if name in built_on:
        raise InputError(f"The `base` of method `{name}` leads back to itself. Base it on another, such as twbr.")
    own = nest({**shipped_presets(), **methods}[name])
    if "method" in own:
        raise InputError(f"Method `{name}` sets `method`. To start from another method, write `base: {own['method']}`.")
    base = own.pop("base", None)
    return own if base is None else merge(preset(method_name(base, methods), methods, (*built_on, name)), own)


def kept_settings(name: str, methods: Methods) -> Values:
    """The part of a method's preset that defines it. No setting that a sweep's methods share may change that."""
    settings = flatten(preset(name, methods))
    defining = [tuple(key.split(".")) for key in _defining_keys(name, methods)]
    return nest({".".join(key): settings[key] for key in settings if any(overlap(key, one) for one in defining)})


def _defining_keys(name: str, methods: Methods) -> tuple[str, ...]:
    base = nest({**shipped_presets(), **methods}[name]).get("base")
    inherited = () if base is None else _defining_keys(method_name(base, methods), methods)
    return (*_DEFINING_KEYS.get(name, ()), *inherited)
