"""What the budget's episodes cost the target: failures, and the account. An unfinished run's harm counts too."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from twbr_analysis.curves import Curve

_ROUNDING = 1e-9  # of the allowance: a total loss may take the balance to zero exactly


@dataclass(frozen=True)
class FailureRecord:
    runs: int
    failures: int
    by_candidates: int
    most: int  # in one run


@dataclass(frozen=True, eq=False)
class AccountRecord:
    runs: int
    overdrawn: int  # runs in which a candidate's episode left the balance below zero
    unlucky: int  # other runs whose balance went below zero, as the deployed policy's episodes can take it
    closest: pd.Series | None  # the run whose candidates left the least of its allowance; None if none played


def failure_record(runs: pd.DataFrame) -> FailureRecord | None:
    failures = runs["failures"].dropna()
    if failures.empty:
        return None
    return FailureRecord(len(failures), int(failures.sum()), int(runs["candidate_failures"].sum()), int(failures.max()))


def account_record(runs: pd.DataFrame, balances: Mapping[str, Curve]) -> AccountRecord | None:
    kept = runs[runs["allowance"].notna()].reset_index()
    if kept.empty:
        return None
    lowest, allowance = kept["lowest_balance"], kept["allowance"]
    zero = -_ROUNDING * allowance.clip(lower=1)
    overdrawn = lowest < zero
    ever = pd.Series([balances[run].values.min() if run in balances else 0.0 for run in kept["run_id"]])
    left = lowest / allowance.mask(allowance == 0, 1)
    closest = kept.iloc[int(left.argmin())] if left.count() else None
    return AccountRecord(len(kept), int(overdrawn.sum()), int(((ever < zero) & ~overdrawn).sum()), closest)
