"""What `twbr sweep --dry-run` shows: the runs, and a rough estimate of their CPU time and disk.

The estimate comes from counts of a run's work. benchmarks/run_costs.py checks it.
"""

import json
import textwrap
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from rich.filesize import decimal

from twbr_rllib.control.forecast import Forecast
from twbr_rllib.data.loading import system_of
from twbr_rllib.loop.audit import audit_episodes
from twbr_rllib.records.messages import System
from twbr_rllib.settings.derived import unset_keys, values_of
from twbr_rllib.settings.run import RunSettings
from twbr_rllib.sweep.plan import PlannedRun
from twbr_rllib.sweep.preflight import CheckedSweep
from twbr_rllib.sweep.recorder import CHECKPOINTS_KEPT
from twbr_rllib.sweep.summary import brief, cell_label

# On one core of an AMD EPYC, with the compiled kernels.
SECONDS_A_STEP = 100e-6  # of a MuJoCo simulator, with its policy
_SECONDS_AN_UPDATE = 0.1e-3  # whatever its size
_MULTIPLICATIONS_A_SECOND = 42e9
_MISMATCH_SHARE, _ROLLOUT_SHARE = 0.05, 0.45

_PASSES = 3  # through a network that learns: one forward, and two backward
_PRETRAINING_BATCH = 256
_FLOAT_BYTES, _TABLE_BYTES, _EPISODE_BYTES, _ITERATION_BYTES, _MLFLOW_ITERATION_BYTES = 4, 42_000, 30, 150, 7000


def describe_plan(checked: CheckedSweep) -> tuple[dict[str, Any], str]:
    """As an object for `--json`, and as text: each cell with its seeds, above a forecast of its gate; then the cost."""
    forecasts: dict[str, str] = {}
    seeds: dict[str, list[str]] = defaultdict(list)
    runs = []
    for run in checked.plan.runs:
        row, label = brief(vars(run.identity)), cell_label(vars(run.identity))
        if label not in forecasts:
            learning = run.trials or _describe(_derived(run))
            forecasts[label] = f"{checked.plan.forecasts[row['run_id']].describe()} {learning}".strip()
        seeds[label].append(str(row["seed"]))
        is_finished = row["run_id"] in checked.resumption.finished
        runs.append(row | {"finished": is_finished, "forecast": forecasts[label], "derived": _derived(run)})
    total = f"{len(runs)} runs, of which {len(checked.resumption.finished)} have finished, in {checked.folder.path}"
    cost = _cost(checked)
    text = "\n\n".join([*_paragraphs(seeds, forecasts), total, *([_describe_cost(checked, cost)] * (cost["runs"] > 0))])
    return {"folder": str(checked.folder.path), "runs": runs, "estimate": cost}, text


def _derived(run: PlannedRun) -> dict[str, Any]:
    return values_of(run.settings, unset_keys(run.given)) if run.given else {}


def _describe(derived: dict[str, Any]) -> str:
    """The regimes' multipliers are all 1, and are left out."""
    shown = {key: value for key, value in derived.items() if not key.startswith("regimes.")}
    texts = (f"{one:.3g}" if type(one) is float else json.dumps(one, separators=(",", ":")) for one in shown.values())
    pairs = [f"{key}={text}" for key, text in zip(shown, texts, strict=True)]
    return f"Derived from the data, the horizon and the budget: {', '.join(pairs)}." if pairs else ""


def _paragraphs(seeds: dict[str, list[str]], forecasts: dict[str, str]) -> list[str]:
    cells = defaultdict(list)
    for label, forecast in forecasts.items():
        cells[forecast].append(f"{label}, seeds {' '.join(seeds[label])}")
    return ["\n".join([*lines, textwrap.indent(textwrap.fill(text, 100), "    ")]) for text, lines in cells.items()]


def _cost(checked: CheckedSweep) -> dict[str, Any]:
    """Of the runs that this command would start, each from its first step."""
    systems: dict[str, System] = {}
    pretraining: dict[tuple, float] = defaultdict(float)
    each = []
    for run in checked.pending:
        settings, data = run.settings, run.identity.data_hash
        if data not in systems:
            systems[data] = system_of(settings, checked.cache_dir)
        each.append(estimate(checked.plan.forecasts[run.identity.run_id], systems[data], is_residual=bool(run.trials)))
        shared = (data, settings.networks, settings.pretrain, settings.learner.discount, settings.learner.reward_scale)
        pretraining[shared] = max(pretraining[shared], each[-1].pretraining_seconds)
    return {
        "runs": len(each),
        "simulator_steps": sum(one.steps for one in each),
        "cpu_hours": (sum(one.seconds for one in each) + sum(pretraining.values())) / 3600,
        "pretraining_cpu_hours": sum(pretraining.values()) / 3600,
        "result_bytes": sum(one.result_bytes for one in each),
        "mlflow_bytes": sum(one.mlflow_bytes for one in each),
        "checkpoint_bytes_a_trial": CHECKPOINTS_KEPT * max((one.checkpoint_bytes for one in each), default=0),
    }


def _describe_cost(checked: CheckedSweep, cost: dict[str, Any]) -> str:
    lines = [
        f"A rough estimate for the {cost['runs']:,} to run:",
        f"    {_two_digits(cost['cpu_hours'])} CPU-hours, of which {_two_digits(cost['pretraining_cpu_hours'])} for "
        "pretraining that the cache may hold already.",
        f"    It counts {cost['simulator_steps']:,} steps with the audits, at MuJoCo's {1000 * SECONDS_A_STEP:g} ms "
        "each. A slower simulator adds to it.",
        f"    {decimal(cost['result_bytes'])} of disk for results, {decimal(cost['mlflow_bytes'])} for MLflow, and up "
        f"to {decimal(cost['checkpoint_bytes_a_trial'])} of checkpoints for each running trial.",
    ]
    if any(run.settings.linear.enabled for run in checked.pending):
        lines.append("    It leaves out the linear learner's time.")
    if checked.asha:
        lines.append("    The search stops most runs early, so it takes less.")
    return "\n".join(lines)


def _two_digits(value: float) -> str:
    return f"{float(f'{value:.2g}'):,.10g}"


@dataclass(frozen=True)
class Estimate:
    steps: int  # of the simulator, with the audits'
    seconds: float
    pretraining_seconds: float  # paid once by all runs with the same data, networks and pretraining
    result_bytes: int
    mlflow_bytes: int
    checkpoint_bytes: int  # of one checkpoint, near the run's end


def estimate(forecast: Forecast, system: System, *, is_residual: bool = False) -> Estimate:
    """Episodes count at full length, and every candidate as deployed. A linear learner's own time is left out."""
    settings, plan = forecast.settings, forecast.plan
    iterations = max(1, settings.budget // plan.collect_steps)
    steps = settings.budget + _audit_episodes(forecast, iterations) * plan.episode_steps
    pretraining = _pretraining_seconds(settings, system, is_residual=is_residual)
    settings = _as_a_correction(settings) if is_residual else settings
    (actor, critic), has_rollouts = _weights(settings, system), settings.replay.imagined_mass > 0
    learning = max(0, settings.budget - settings.learner.warmup_steps) * settings.learner.update_ratio
    learning *= _update_seconds(settings, actor, critic)
    learning *= 1 + _MISMATCH_SHARE * settings.replay.weight.needs_scores + _ROLLOUT_SHARE * has_rollouts
    is_deep, policy_bytes = not settings.linear.enabled, _FLOAT_BYTES * actor
    replay = (settings.budget + settings.replay.pool_rows) * (2 * system.observation_size + system.action_size + 3)
    copies = 4 * (actor + settings.networks.critics * critic) + 3 * actor  # Adam's two, targets, priors, the deployed
    copies += has_rollouts * settings.mismatch.members * _model_weights(settings, system)
    tables = _TABLE_BYTES + _EPISODE_BYTES * (steps // plan.episode_steps) + _ITERATION_BYTES * iterations
    return Estimate(
        steps=steps,
        seconds=steps * SECONDS_A_STEP + learning * is_deep,
        pretraining_seconds=pretraining * is_deep,
        result_bytes=tables + policy_bytes,
        mlflow_bytes=_MLFLOW_ITERATION_BYTES * iterations + policy_bytes,
        checkpoint_bytes=_FLOAT_BYTES * (replay + copies),
    )


def _as_a_correction(settings: RunSettings) -> RunSettings:
    """With the sizes that it is learned at, and as many updates as a model that is fully trusted earns."""
    ratio = settings.learner.update_ratio * (1 + settings.residual.model_updates)
    learner = settings.learner.model_copy(update={"batch_size": settings.correction_batch_size, "update_ratio": ratio})
    networks = settings.networks.model_copy(update={"hidden": settings.correction_hidden})
    return settings.model_copy(update={"learner": learner, "networks": networks})


def _audit_episodes(forecast: Forecast, iterations: int) -> int:
    settings, audit = forecast.settings, forecast.settings.audit
    if not (episodes := audit_episodes(settings)):
        return 0
    learner = settings.learner
    actor_updates = int(max(0, settings.budget * learner.update_ratio - learner.critic_warmup)) // learner.actor_every
    candidates = min(actor_updates, forecast.gates if settings.gate.enabled else iterations)
    at_the_ends = (len(settings.priors) + (candidates > 0)) * (audit.end_episodes or episodes)
    return at_the_ends + max(0, candidates - 1) * episodes + 2 * audit.worst_episodes


def _weights(settings: RunSettings, system: System) -> tuple[int, int]:
    """Of the actor, and of one critic."""
    observations, actions, hidden = system.observation_size, system.action_size, settings.networks.hidden
    return _size(observations, *hidden, 2 * actions), _size(observations + actions, *hidden, 1)


def _model_weights(settings: RunSettings, system: System) -> int:
    return _size(system.observation_size + system.action_size, *settings.mismatch.hidden, 2 * system.observation_size)


def _update_seconds(settings: RunSettings, actor: int, critic: int) -> float:
    learner, critics = settings.learner, settings.networks.critics
    targets = actor + (learner.critic_subset or critics) * critic
    actor_update = _PASSES * actor + (_PASSES - 1) * critics * critic
    return _seconds(learner.batch_size, targets + _PASSES * critics * critic + actor_update / learner.actor_every)


def _pretraining_seconds(settings: RunSettings, system: System, *, is_residual: bool) -> float:
    pretrain, mismatch, (actor, critic) = settings.pretrain, settings.mismatch, _weights(settings, system)
    with_default_learner = settings.model_copy(update={"learner": type(settings.learner)()})
    model = _model_weights(settings, system)
    model_updates = mismatch.pretrain_updates * settings.replay.weight.needs_scores
    priors = pretrain.cloning_updates * _seconds(_PRETRAINING_BATCH, _PASSES * actor)
    priors += pretrain.offline_updates * _update_seconds(with_default_learner, actor, critic)
    trains_priors = not is_residual or any(prior.is_trained for prior in settings.priors.values())
    return priors * trains_priors + model_updates * _seconds(mismatch.batch_size, _PASSES * mismatch.members * model)


def _seconds(rows: int, multiplications_a_row: float) -> float:
    return _SECONDS_AN_UPDATE + rows * multiplications_a_row / _MULTIPLICATIONS_A_SECOND


def _size(*widths: int) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))
