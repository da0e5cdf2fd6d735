"""What the gate decided, what it cost, and what its own episodes risked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from twbr_analysis.cells import Cell
from twbr_analysis.estimates import Estimate, estimate_mean
from twbr_analysis.keys import group, is_within, varying
from twbr_rllib.records.rows import Verdict


@dataclass(frozen=True)
class GateRecord:
    """Over the runs that held a gate. Counts are totals."""

    runs: int
    budget_share: Estimate | None  # of the steps that a run spent
    trial_share: Estimate | None  # None where no run had a trial
    verdicts: dict[Verdict, int]
    episodes: int  # each was played by a candidate that had no certificate
    harmful_episodes: int  # by candidates that were then judged harmful
    failures: int
    worst_episode: float
    guaranteed_bounds: list[str]
    approximate_bounds: list[str]


def gate_record(runs: pd.DataFrame, gates: pd.DataFrame) -> GateRecord | None:
    own = gates[gates["run_id"].isin(runs["run_id"])]
    if own.empty:
        return None
    gated = runs[runs["run_id"].isin(own["run_id"])]
    spent = gated[["steps_collect", "steps_prior", "steps_gate", "steps_trial"]].sum(axis="columns")
    share = estimate_mean(gated["steps_gate"] / spent)
    trials = estimate_mean(gated["steps_trial"] / spent) if gated["steps_trial"].sum() else None
    verdicts = own["verdict"].value_counts()
    return GateRecord(
        runs=len(gated),
        budget_share=share and share.within(0, 1),
        trial_share=trials and trials.within(0, 1),
        verdicts={verdict: int(verdicts.get(verdict, 0)) for verdict in Verdict},
        episodes=int(own["episodes"].sum()),
        harmful_episodes=int(own.loc[own["verdict"] == Verdict.HARMFUL, "episodes"].sum()),
        failures=int(own["failures"].sum()),
        worst_episode=float(own["worst_return"].min()),
        guaranteed_bounds=sorted(set(own.loc[own["guaranteed"], "bound"])),
        approximate_bounds=sorted(set(own.loc[~own["guaranteed"], "bound"])),
    )


def ungated_twins(cells: Sequence[Cell]) -> Iterator[tuple[Cell, Cell]]:
    """Each gated cell that has a twin: the same condition and settings, with the gate off."""
    for alike in group(cells, lambda cell: cell.condition):
        gated, ungated = (
            [cell for cell in alike if cell.labels.settings.get("gate.enabled") == state] for state in ("true", "false")
        )
        for cell in gated:
            if twin := next((other for other in ungated if _differ_in_gate_alone(cell, other)), None):
                yield cell, twin


def _differ_in_gate_alone(cell: Cell, other: Cell) -> bool:
    keys = varying([cell.labels.settings, other.labels.settings])
    return all(key == "method" or (is_within(key, "gate") and key != "gate.epsilon") for key in keys)
