"""What a run's tables show about one of its policies."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

from twbr_rllib.bounds.betting import BETTING
from twbr_rllib.bounds.looks import RunningLower
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.folder import Row
from twbr_rllib.records.rows import GateRow


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """From the policy's gate or, if it passed none, from the episodes that it played since the last drift alarm."""

    episodes: int
    mean_return: float | None = None
    worst_return: float | None = None
    lower: float | None = None
    bar: float | None = None
    failures: int | None = None
    failure_rate_upper: float | None = None
    failure_rate_delta: float | None = None  # the chance that `failure_rate_upper` is wrong
    cost_upper: float | None = None

    @classmethod
    def of_gate(cls, gate: GateRow) -> Self:
        same = ("episodes", "worst_return", "lower", "bar", "failures", "failure_rate_upper", "cost_upper")
        return cls(mean_return=gate.mean, failure_rate_delta=gate.delta, **{key: getattr(gate, key) for key in same})

    @classmethod
    def of_episodes(cls, rows: Sequence[Row], delta: float) -> Self:
        if not rows:
            return cls(episodes=0)
        # The run chose how many episodes to play as it saw them, so the bound must hold at every look.
        survivals = RunningLower(BETTING, delta, (0, 1), first=1)
        survivals.extend(float(not row["failed"]) for row in rows)
        returns = [row["episode_return"] for row in rows]
        return cls(
            episodes=len(rows),
            mean_return=fmean(returns),
            worst_return=min(returns),
            failures=failures_in(rows),
            failure_rate_upper=1 - survivals.lower,
            failure_rate_delta=delta,
        )


def within_budget(episodes: Iterable[Row]) -> list[Row]:
    return [row for row in episodes if row["purpose"] != Purpose.AUDIT]


def usable_episodes(episodes: Iterable[Row], run: Row) -> list[Row]:
    """The budget's whole episodes on the target as it is now, with `failed` as the gate judges it.

    The priors' first episodes came before there was a failure return, so their rows do not hold them against it.
    """
    rows = [row for row in within_budget(episodes) if not row["cut_short"] and row["steps"] > (run["last_alarm"] or 0)]
    if (lowest := run["failure_return"]) is None:
        return rows
    return [row | {"failed": row["failed"] or row["episode_return"] < lowest} for row in rows]


def failures_in(episodes: Iterable[Row]) -> int:
    return sum(row["failed"] for row in episodes)
