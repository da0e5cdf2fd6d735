"""What `twbr sweep --dry-run` shows."""

import textwrap
from collections import defaultdict
from typing import Any

from twbr_rllib.experiments.preflight import CheckedSweep
from twbr_rllib.experiments.summary import brief, cell_label


def describe_plan(checked: CheckedSweep) -> tuple[dict[str, Any], str]:
    """As an object for `--json`, and as text: each cell with its seeds, above a forecast of its gate."""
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
    return {"folder": str(checked.folder.path), "runs": runs}, "\n\n".join([*_paragraphs(seeds, forecasts), total])


def _paragraphs(seeds: dict[str, list[str]], forecasts: dict[str, str]) -> list[str]:
    cells = defaultdict(list)
    for label, forecast in forecasts.items():
        cells[forecast].append(f"{label}, seeds {' '.join(seeds[label])}")
    return ["\n".join([*lines, textwrap.indent(textwrap.fill(text, 100), "    ")]) for text, lines in cells.items()]
