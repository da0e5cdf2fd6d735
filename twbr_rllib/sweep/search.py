"""Comparing a search's samples: while they run, to stop the weak ones, and at the end, to name the best."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from types import SimpleNamespace
from typing import Any

from twbr_rllib.records.folder import Row
from twbr_rllib.records.rows import Status
from twbr_rllib.settings.sweep_keys import Asha
from twbr_rllib.sweep.plan import PlannedRun
from twbr_rllib.sweep.summary import cell_label, number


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

    def stops(self, run: PlannedRun, returns: Sequence[float]) -> bool:
        """A run is judged once at each rung, however often it is resumed."""
        scheduler = self._schedulers[_contest(run), run.identity.seed]
        trial = SimpleNamespace(trial_id=run.identity.run_id)
        scheduler.on_trial_add(None, trial)
        results = [{"time": self._factor**rung, "return": value} for rung, value in enumerate(returns)]
        return scheduler.STOP in [scheduler.on_trial_result(None, trial, result) for result in results]


def best_samples(runs: Iterable[PlannedRun], rows: Mapping[str, Row]) -> tuple[list[dict[str, Any]], str]:
    """For `--json`, and as text. In each cell: of the samples that finished on the most seeds, the highest mean."""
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


def _contest(run: PlannedRun) -> str:
    return cell_label(vars(run.identity) | {"variant": run.unsampled_variant})
