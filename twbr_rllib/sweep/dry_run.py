"""What `twbr sweep --dry-run` shows."""

import textwrap
from collections import defaultdict
from typing import Any

from rich.filesize import decimal

from twbr_rllib.data.loading import system_of
from twbr_rllib.records.messages import System
from twbr_rllib.sweep.checkpoints import KEPT
from twbr_rllib.sweep.estimate import SECONDS_A_STEP, estimate
from twbr_rllib.sweep.preflight import CheckedSweep
from twbr_rllib.sweep.summary import brief, cell_label


def describe_plan(checked: CheckedSweep) -> tuple[dict[str, Any], str]:
    """As an object for `--json`, and as text: each cell with its seeds, above a forecast of its gate; then the cost."""
    forecasts: dict[str, str] = {}
    seeds: dict[str, list[str]] = defaultdict(list)
    runs = []
    for run in checked.plan.runs:
        row, label = brief(vars(run.identity)), cell_label(vars(run.identity))
        if label not in forecasts:
            forecasts[label] = checked.plan.forecasts[row["run_id"]].describe()
        seeds[label].append(str(row["seed"]))
        runs.append(row | {"finished": row["run_id"] in checked.resumption.finished, "forecast": forecasts[label]})
    total = f"{len(runs)} runs, of which {len(checked.resumption.finished)} have finished, in {checked.folder.path}"
    cost = _cost(checked)
    text = "\n\n".join([*_paragraphs(seeds, forecasts), total, *([_describe_cost(checked, cost)] * (cost["runs"] > 0))])
    return {"folder": str(checked.folder.path), "runs": runs, "estimate": cost}, text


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
        each.append(estimate(checked.plan.forecasts[run.identity.run_id], systems[data]))
        shared = (data, settings.networks, settings.pretrain, settings.learner.discount, settings.learner.reward_scale)
        pretraining[shared] = max(pretraining[shared], each[-1].pretraining_seconds)
    return {
        "runs": len(each),
        "simulator_steps": sum(one.steps for one in each),
        "cpu_hours": (sum(one.seconds for one in each) + sum(pretraining.values())) / 3600,
        "pretraining_cpu_hours": sum(pretraining.values()) / 3600,
        "result_bytes": sum(one.result_bytes for one in each),
        "mlflow_bytes": sum(one.mlflow_bytes for one in each),
        "checkpoint_bytes_a_trial": KEPT * max((one.checkpoint_bytes for one in each), default=0),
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
