"""A sweep's `search`: drawing its samples, stopping the weak ones while they run, and naming the best at the end."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from twbr_rllib.errors import InputError
from twbr_rllib.records.rows import Status
from twbr_rllib.settings.grid import COLUMN_KEYS, Cell, expand
from twbr_rllib.settings.keys import Values, flatten, nest, overlap
from twbr_rllib.settings.plugins import did_you_mean
from twbr_rllib.settings.schema import Key
from twbr_rllib.settings.sweep import Sweep
from twbr_rllib.settings.sweep_keys import Asha, Search, check_run_keys

if TYPE_CHECKING:  # these and `summary` are slow to import, and a mistake in the cells is reported before that
    from twbr_rllib.records.folder import Row
    from twbr_rllib.sweep.plan import PlannedRun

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
    return expand(sweep, [_sample(space, search.seed, index) for index in range(search.samples)])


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


def _sample(space: dict[Key, tuple[str, list]], seed: int, index: int) -> Values:
    return nest({".".join(key): _draw(".".join(key), *entry, seed, index) for key, entry in space.items()})


def _draw(key: str, sampler: str, arguments: list, seed: int, index: int) -> Any:
    """Each value has a stream of its own, so more samples or more keys leave the earlier draws as they were."""
    import numpy as np
    from ray import tune

    generator = np.random.default_rng([seed, index, zlib.crc32(key.encode())])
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


def rung_returns(progress: Sequence[Mapping[str, Any]], rungs: Sequence[int]) -> tuple[float, ...]:
    """For each rung that a run has reached, the deployed return at the end of the iteration that reached it."""
    firsts = (next((row for row in progress if row["steps"] >= rung), None) for rung in rungs)
    return tuple(math.nan if row["deployed_return"] is None else row["deployed_return"] for row in firsts if row)


class Halving:
    """One ASHAScheduler for each cell and seed, since returns from another task or shift say nothing of a sample."""

    def __init__(self, asha: Asha) -> None:
        from ray.tune.schedulers import ASHAScheduler

        self._factor = factor = asha.reduction_factor
        # Time is counted in grace periods, so that each report falls on its rung, whatever an iteration's length.
        self._schedulers: dict[tuple[str, int], Any] = defaultdict(
            lambda: ASHAScheduler("time", "return", "max", math.ceil(factor / asha.grace), 1, factor)
        )

    def stops(self, run: "PlannedRun", returns: Sequence[float]) -> bool:
        """A run is judged once at each rung, however often it is resumed."""
        scheduler = self._schedulers[_contest(run), run.identity.seed]
        trial = SimpleNamespace(trial_id=run.identity.run_id)
        scheduler.on_trial_add(None, trial)
        results = [{"time": self._factor**rung, "return": value} for rung, value in enumerate(returns)]
        return scheduler.STOP in [scheduler.on_trial_result(None, trial, result) for result in results]


def best_samples(runs: Iterable["PlannedRun"], rows: Mapping[str, "Row"]) -> tuple[list[dict[str, Any]], str]:
    """For `--json`, and as text. In each cell: of the samples that finished on the most seeds, the highest mean."""
    from twbr_rllib.sweep.summary import number

    returns: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        row = rows.get(run.identity.run_id)
        if row and row["status"] == Status.FINISHED:
            returns[_contest(run)][run.sample].append(row["final_return"])
    best: list[dict[str, Any]] = []
    for cell, samples in returns.items():
        sample, values = max(samples.items(), key=lambda item: (len(item[1]), fmean(item[1])))
        best.append({"cell": cell, "settings": sample, "seeds": len(values), "final_return": fmean(values)})
    lines = [
        f"Best for {one['cell']}: {one['settings']} (final return {number(one['final_return'])}, seeds: {one['seeds']})"
        for one in best
    ]
    caution = "Choosing the best flatters its return. Run it on other seeds before you compare it with other methods."
    return best, "\n".join([*lines, caution] if best else [])


def _contest(run: "PlannedRun") -> str:
    from twbr_rllib.sweep.summary import cell_label

    return cell_label(vars(run.identity) | {"variant": run.unsampled_variant})
