"""The benchmark's parts. Each returns its figures by name; docs/performance.md explains them."""

import os
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from importlib.util import find_spec
from typing import Any

from twbr_rllib.bench import learners, runs, to_return
from twbr_rllib.bench.arena import Rate, Work, overall_rate, run_alone, take_turns
from twbr_rllib.bench.commands import time_command
from twbr_rllib.bench.learners import DEFAULT, ENV, LIKE_FOR_LIKE
from twbr_rllib.data.recipes import recipe_rows
from twbr_rllib.records.messages import ShowProgress
from twbr_rllib.settings.paths import default_cache_dir
from twbr_rllib.settings.resolve import resolve_run

Figures = dict[str, Any]

_PEERS = {"sb3": "stable_baselines3", "sbx": "sbx"}
_LIBRARIES = ("torch", "onednn", "numpy")
_CELL = ("halfcheetah-actuator", "method=twbr", "shift.level=0")
_SMALLEST_BUDGET, _SHORT_BUDGET = 9000, 15_000
_LARGE_ROWS = 1_000_000
_REFERENCE_RUN_SECONDS = 120


def learner(show: ShowProgress, *, quick: bool = False) -> Figures:
    turns = 4 if quick else 12
    contenders: dict[str, Work] = {"twbr": partial(learners.ours, LIKE_FOR_LIKE, turns)}
    for name, package in _PEERS.items():
        if find_spec(package):
            contenders[name] = partial(learners.peer_sac, package, LIKE_FOR_LIKE, turns)
    contenders["twbr_default"] = partial(learners.ours, DEFAULT, turns)
    for library in _LIBRARIES[: 1 if quick else None]:
        contenders[library] = partial(learners.matrix_products, LIKE_FOR_LIKE, turns, library)
    if not quick:
        contenders["twbr_reference"] = partial(learners.ours, LIKE_FOR_LIKE, turns, "reference")
    rates = {name: Rate.of(taken) for name, taken in take_turns(contenders, "Learners", show).items()}
    limits = [rates.pop(library) for library in _LIBRARIES if library in rates]
    rates["limit"] = max(limits, key=lambda rate: rate.median)
    ratios = {name: rates["twbr"].median / rate.median for name, rate in rates.items()}
    return {
        "updates_per_second": {name: asdict(rate) for name, rate in rates.items()},
        "learner_vs_sb3": ratios.get("sb3"),
        "learner_vs_sbx": ratios.get("sbx"),
        "share_of_limit": ratios["limit"],
    }


def whole_run(show: ShowProgress) -> Figures:
    """Both sides do one update for each step."""
    values = {"env": ENV, "budget": _SHORT_BUDGET, "learner.actor_every": 1, "learner.update_ratio": 1}
    _prepare(values, show)
    contenders: dict[str, Work] = {
        "twbr": partial(runs.twbr_run, values),
        "rllib_sac": partial(runs.rllib_sac_run, replace(DEFAULT, actor_every=1), turns=10),
    }
    turns = take_turns(contenders, "Whole runs", show)
    ours, theirs = overall_rate(turns["twbr"]), Rate.of(turns["rllib_sac"])
    return {"steps_per_second": {"twbr": ours, "rllib_sac": asdict(theirs)}, "run_vs_rllib_sac": ours / theirs.median}


def overhead(show: ShowProgress) -> Figures:
    """Each command is set against its own runs' timers, since two long commands would differ more by noise."""
    _prepare({"env": ENV}, show)
    show("A default run, with and without Ray", 0, 2)
    bare = time_command(
        ["run", *_CELL, "seeds=1", "learner.update_ratio=0.01", f"budget={_SMALLEST_BUDGET}", "audit.episodes=0"]
    )
    show("A default run, with and without Ray", 1, 2)
    sweep = time_command(["sweep", *_CELL, "seeds=1"])
    show("A default run, with and without Ray", 2, 2)
    added = sweep.outside_runs - bare.outside_runs
    return {
        "default_run_seconds": sweep.inside_runs,
        "mismatch_share": sweep.mismatch / sweep.inside_runs,
        "framework_seconds": added,
        "framework_overhead": added / _REFERENCE_RUN_SECONDS,
    }


def cores(show: ShowProgress) -> Figures:
    if not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2:
        return {"two_core_speedup": None}
    _prepare({"env": ENV}, show)
    seconds = {}
    for count in (1, 2):
        show("A sweep on one core, and on two", count - 1, 2)
        seconds[count] = time_command(["sweep", *_CELL, "seeds=2"], cores=count).total
    show("A sweep on one core, and on two", 2, 2)
    return {"sweep_seconds_by_cores": seconds, "two_core_speedup": seconds[1] / seconds[2]}


def data_size(show: ShowProgress) -> Figures:
    usual = {"env": ENV, "budget": _SHORT_BUDGET}
    sizes = {"usual": usual, "large": usual | {"data.rows": _LARGE_ROWS}}
    data_bytes = {name: _prepare(values, show) for name, values in sizes.items()}
    turns = take_turns({name: partial(runs.twbr_run, values) for name, values in sizes.items()}, "Data sizes", show)
    memory = {name: max(turn.resident_bytes for turn in taken) for name, taken in turns.items()}
    return {
        "large_data_time": overall_rate(turns["usual"]) / overall_rate(turns["large"]),
        "resident_bytes": memory,
        "large_data_memory": (memory["large"] - memory["usual"]) / (data_bytes["large"] - data_bytes["usual"]),
    }


def budget_size(show: ShowProgress) -> Figures:
    """At one update a step in both. By default, the larger budget would get fewer for each step."""
    budgets = {"usual": _SMALLEST_BUDGET, "large": 10 * _SMALLEST_BUDGET}
    sizes = {name: {"env": ENV, "budget": steps, "learner.update_ratio": 1} for name, steps in budgets.items()}
    row_bytes = _prepare(sizes["usual"], show) / recipe_rows(resolve_run(sizes["usual"]))
    turns = take_turns({name: partial(runs.twbr_run, values) for name, values in sizes.items()}, "Budgets", show)
    seconds = {name: sum(turn.seconds for turn in taken) for name, taken in turns.items()}
    memory = {name: max(turn.resident_bytes for turn in taken) for name, taken in turns.items()}
    return {
        "large_budget_time": seconds["large"] / seconds["usual"],
        "resident_bytes_by_budget": memory,
        "large_budget_memory": (memory["large"] - memory["usual"]) / (budgets["large"] - budgets["usual"]) / row_bytes,
    }


def time_to_return(show: ShowProgress) -> Figures:
    """The ratios are from the task where ours is the least ahead. A peer that gave up counts with what it had spent."""
    peers = {name: peer for name, peer in to_return.PEERS.items() if find_spec(peer.package)}
    found: dict[str, dict[str, to_return.Arrival]] = {}
    for name, goal in to_return.GOALS.items():
        show(f"To a return on {name}", 0, 1 + len(peers))
        found[name] = arrivals = {"twbr": run_alone(partial(to_return.ours, goal))}
        for label, peer in peers.items():
            show(f"To a return on {name}", len(arrivals), 1 + len(peers))
            arrivals[label] = run_alone(partial(to_return.theirs, peer, goal, arrivals["twbr"]))
        show(f"To a return on {name}", len(arrivals), len(arrivals))
    leads = [to_return.lead(*arrivals.values()) for arrivals in found.values()] if peers else []
    return {
        "to_return": {name: {who: asdict(each) for who, each in arrivals.items()} for name, arrivals in found.items()},
        "to_return_time": min((lead[0] for lead in leads), default=None),
        "to_return_steps": min((lead[1] for lead in leads), default=None),
    }


def _prepare(values: dict[str, Any], show: ShowProgress) -> int:
    """Fills the cache, so that no time includes pretraining. Gives the bytes of the columns that a run learns from."""
    from twbr_rllib.loop.assembly import prepare
    from twbr_rllib.loop.derivation import with_derived
    from twbr_rllib.nets.threads import use_one_thread

    use_one_thread()
    settings = with_derived(resolve_run(values), default_cache_dir(), show)
    rows = prepare(settings, default_cache_dir(), show).dataset.transitions
    return sum(column.nbytes for column in replace(rows, simulator_states=None).columns().values())


PARTS: dict[str, Callable[[ShowProgress], Figures]] = {
    "learner": learner,
    "run": whole_run,
    "overhead": overhead,
    "cores": cores,
    "data": data_size,
    "budget": budget_size,
    "to-return": time_to_return,
}
