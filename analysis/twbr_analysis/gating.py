"""What the gate decided, and what it cost."""

from dataclasses import dataclass

import pandas as pd

from twbr_rllib.records.rows import Verdict


@dataclass(frozen=True)
class GateRecord:
    verdicts: dict[Verdict, int]
    guaranteed_bounds: list[str]
    approximate_bounds: list[str]
    budget_share: float  # of the steps that the runs spent


def gate_record(runs: pd.DataFrame, gates: pd.DataFrame) -> GateRecord | None:
    """Totals over those of the runs that held a gate; None if none did."""
    own = gates[gates["run_id"].isin(runs["run_id"])]
    if own.empty:
        return None
    steps = runs.loc[runs["run_id"].isin(own["run_id"]), ["steps_collect", "steps_prior", "steps_gate"]].sum()
    return GateRecord(
        verdicts={verdict: int((own["verdict"] == verdict).sum()) for verdict in Verdict},
        guaranteed_bounds=sorted(set(own.loc[own["guaranteed"], "bound"])),
        approximate_bounds=sorted(set(own.loc[~own["guaranteed"], "bound"])),
        budget_share=float(steps["steps_gate"] / max(steps.sum(), 1)),
    )
