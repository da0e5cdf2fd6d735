"""A sweep's cells, with the values of its `search` drawn by Tune's samplers."""

import zlib
from collections.abc import Iterator
from typing import Any

from twbr_rllib.errors import InputError
from twbr_rllib.settings.grid import COLUMN_KEYS, Cell, expand
from twbr_rllib.settings.keys import Values, flatten, nest, overlap
from twbr_rllib.settings.plugins import did_you_mean
from twbr_rllib.settings.schema import Key
from twbr_rllib.settings.sweep import Sweep
from twbr_rllib.settings.sweep_keys import Search, check_run_keys

SAMPLERS = {
    "choice": "A, B, ...",
    **dict.fromkeys(("uniform", "loguniform", "randint", "lograndint"), "LOW, HIGH"),
    **dict.fromkeys(("quniform", "qloguniform", "qrandint", "qlograndint"), "LOW, HIGH, STEP"),
    "randn": "MEAN, SD",
    "qrandn": "MEAN, SD, STEP",
}
SIGNIFICANT_DIGITS = 4  # so that a variant can be read, and typed again


def cells_of(sweep: Sweep) -> list[Cell]:
    search = sweep.keys.search
    if search is None:
        return expand(sweep)
    space = dict(_entries(sweep, search))
    return expand(sweep, [_sample(space, search.seed, number) for number in range(search.samples)])


def _entries(sweep: Sweep, search: Search) -> Iterator[tuple[Key, tuple[str, list]]]:
    """Each setting, with its sampler and that sampler's arguments."""
    varied = {*COLUMN_KEYS, *sweep.axes}
    for (*names, sampler), arguments in flatten(nest(search.space)).items():
        if sampler not in SAMPLERS or not names or not isinstance(arguments, list):
            raise InputError(
                f"`search.space` cannot hold `{'.'.join([*names, sampler])}: {arguments}`."
                f"{did_you_mean(sampler, SAMPLERS.keys() - {sampler})} Write KEY: {{SAMPLER: [ARGUMENTS]}}, with one "
                f"of {', '.join(SAMPLERS)}."
            )
        key = tuple(names)
        check_run_keys(nest({".".join(key): None}), "a search")
        if any(overlap(key, other) for other in varied):
            raise InputError(
                f"`{'.'.join(key)}` cannot be searched: it is in the grid, has two samplers, or is one of env, "
                "shift.kind, shift.level, method and seed, which belong in the grid."
            )
        varied.add(key)
        yield key, (sampler, arguments)


def _sample(space: dict[Key, tuple[str, list]], seed: int, number: int) -> Values:
    return nest({".".join(key): _draw(".".join(key), *entry, seed, number) for key, entry in space.items()})


def _draw(key: str, sampler: str, arguments: list, seed: int, number: int) -> Any:
    """Each value has a stream of its own, so more samples or more keys leave the earlier draws as they were."""
    import numpy as np
    from ray import tune

    generator = np.random.default_rng([seed, number, zlib.crc32(key.encode())])
    try:
        domain = tune.choice(arguments) if sampler == "choice" else getattr(tune, sampler)(*arguments)
        value = domain.sample(random_state=generator)
    except (TypeError, ValueError, AssertionError, ArithmeticError) as error:
        raise InputError(
            f"Cannot draw `{key}` from {sampler} with {arguments} ({error}). It takes [{SAMPLERS[sampler]}]."
        ) from error
    if sampler == "choice":
        return value
    return int(value) if sampler.endswith("int") else float(f"{value:.{SIGNIFICANT_DIGITS}g}")
