"""From a sweep to its cells: `cases` crossed with the grid and the seeds, less `exclude`."""

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from twbr_rllib.errors import InputError
from twbr_rllib.settings.derived import unset_keys
from twbr_rllib.settings.keys import Values, flatten, merge, nest, overlap
from twbr_rllib.settings.resolve import kept_settings, method_name, preset, resolve_run
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.settings.sweep import Sweep, lists_values
from twbr_rllib.settings.sweep_file import with_paths_from
from twbr_rllib.settings.sweep_keys import MAX_RUNS, Axes, check_run_keys

# The runs table has a column for each of these, so they stay out of a cell's variant.
COLUMN_KEYS = frozenset({("env",), ("shift", "kind"), ("shift", "level"), ("method",), ("seed",)})


@dataclass(frozen=True)
class Cell:
    settings: RunSettings
    variant: str  # the cell's other grid values, as `key=value, ...`
    sample: str = ""  # those of them that a search drew
    unsampled_variant: str = ""  # and the rest


def expand(sweep: Sweep, samples: Sequence[Values] = ({},)) -> list[Cell]:
    """Each distinct cell once. Seeds come last to vary, so a sweep that is cut short still covers every method."""
    _check_size(sweep, len(samples))
    exclusions = [_exclusion(values, sweep) for values in sweep.keys.exclude]
    cells: dict[str, Cell] = {}
    for given, labels in _combinations(sweep, samples):
        if any(_has_values(given, exclusion) for exclusion in exclusions):
            continue
        settings = resolve_run(given, sweep.keys.methods)
        if not any(_has_settings(settings, given, exclusion, sweep) for exclusion in exclusions):
            cells.setdefault(_fingerprint(settings), Cell(settings.with_paths_under(sweep.folder), *labels))
    if not cells:
        raise InputError("`exclude` leaves no cell to run. Narrow it.")
    return sorted(cells.values(), key=lambda cell: cell.settings.seed)


def overridden_presets(sweep: Sweep, cells: Sequence[Cell]) -> Iterator[str]:
    """A setting at the top of the file beats every method's own, except those that the method keeps."""
    shared = flatten(sweep.shared)
    given = [*shared, *sweep.axes, *flatten(sweep.overrides), *sweep.override_axes]
    for method in dict.fromkeys(cell.settings.method for cell in cells):
        kept = flatten(kept_settings(method, sweep.keys.methods))
        for key, value in kept.items():
            if any(overlap(key, other) for other in given):
                yield f"Method {method} keeps its own `{'.'.join(key)}: {_text(value)}`."
        for key, value in flatten(preset(method, sweep.keys.methods)).items():
            if key not in kept and shared.get(key, value) != value:
                yield f"`{'.'.join(key)}: {_text(shared[key])}` overrides the {_text(value)} that method {method} sets."


def _check_size(sweep: Sweep, samples: int) -> None:
    axes = sweep.axes | sweep.override_axes
    for key, values in axes.items():
        if not values:
            raise InputError(f"The grid has no values for `{'.'.join(key)}`. List some, or remove the key.")
    size = math.prod(map(len, axes.values())) * max(len(sweep.keys.cases), 1) * samples
    if size > MAX_RUNS:
        raise InputError(f"This grid has {size:,} cells, and the limit is {MAX_RUNS:,}. Split it into several sweeps.")


def _combinations(sweep: Sweep, samples: Sequence[Values]) -> Iterator[tuple[Values, list[str]]]:
    """All that a cell is given, and its variant: whole, its sampled part, and the rest."""
    cases = [nest(case) for case in sweep.keys.cases] or [{}]
    for case in cases:
        check_run_keys(case, "a case")
    single = _without(sweep.overrides, sweep.override_axes)
    methods = sweep.keys.methods
    kept_by = cache(partial(kept_settings, methods=methods))
    points, typed_points = _points(sweep.axes), _points(sweep.override_axes)
    for sample, case, point, typed in itertools.product(samples, cases, points, typed_points):
        in_file, on_line = merge(sweep.shared, point, sample, case), merge(single, typed)
        varied, final = merge(point, case, typed), merge(in_file, on_line)
        kept = kept_by(method_name(final.get("method", RunSettings.model_fields["method"].default), methods))
        final = merge(final, kept)
        labels = [_variant(part, final) for part in (merge(sample, varied), sample, varied)]
        yield merge(in_file, with_paths_from(Path.cwd(), on_line), kept), labels


def _points(axes: Axes) -> list[Values]:
    keys = sorted(axes, key=len)  # so that `data.rows` goes over `data`
    choices = [[nest({".".join(key): value}) for value in axes[key]] for key in keys]
    return [merge(*point) for point in itertools.product(*choices)]


def _without(values: Values, axes: Axes) -> Values:
    return nest({".".join(key): value for key, value in flatten(values).items() if key not in axes})


def _exclusion(values: Values, sweep: Sweep) -> Values:
    """Refuses a slip that would silently match nothing."""
    exclusion = nest(values)
    check_run_keys(exclusion, "an entry of `exclude`")
    for key, value in flatten(exclusion).items():
        if lists_values(key, value, on_grid=False):
            raise InputError(f"An entry of `exclude` takes one value for `{'.'.join(key)}`. Write an entry for each.")
    if "method" in exclusion:
        method_name(exclusion["method"], sweep.keys.methods)
    return exclusion


def _has_values(given: Values, exclusion: Values) -> bool:
    """As typed, so that a cell whose settings are invalid can be excluded."""
    return merge(given, exclusion) == given


def _has_settings(settings: RunSettings, given: Values, exclusion: Values, sweep: Sweep) -> bool:
    """As resolved, so that a default, a preset's value or another spelling matches too."""
    try:
        return _fingerprint(resolve_run(merge(given, exclusion), sweep.keys.methods)) == _fingerprint(settings)
    except InputError:
        return False


def _fingerprint(settings: RunSettings) -> str:
    """A key that will be derived is not the same as one that is set to its fixed default."""
    return repr((settings, unset_keys(settings)))


def _variant(varied: Values, given: Values) -> str:
    final = flatten(given)
    keys = sorted(key for key in flatten(varied).keys() - COLUMN_KEYS if key in final)
    return ", ".join(f"{'.'.join(key)}={_text(final[key])}" for key in keys)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)
