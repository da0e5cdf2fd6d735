"""One row of each result table. docs/results-format.md explains the columns."""

from dataclasses import dataclass
from enum import StrEnum

from twbr_rllib.records.episodes import Purpose


class Status(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    STOPPED = "stopped"
    FAILED = "failed"


class Verdict(StrEnum):
    PASS = "pass"
    INCONCLUSIVE = "inconclusive"
    HARMFUL = "harmful"


@dataclass(frozen=True, kw_only=True)
class EpisodeRow:
    steps: int  # the budget spent when the event ended, here and in every other row
    purpose: Purpose
    policy_hash: str
    seed: int
    episode_return: float
    length: int


@dataclass(frozen=True, kw_only=True)
class GateRow:
    steps: int
    policy_hash: str
    episodes: int
    mean: float
    lower: float
    upper: float
    bar: float
    verdict: Verdict
    bound: str
    guaranteed: bool


@dataclass(frozen=True, kw_only=True)
class ProgressRow:
    steps: int
    deployed_hash: str
    deployed_return: float | None  # the latest audit of the policy that is deployed from `steps` on
    regime: str | None
    admit_rate: float | None
    kl_weight: float
    threshold: float
    td_drift: float | None = None
    td_drift_admitted: float | None = None
    critic_loss: float | None = None
    actor_loss: float | None = None
    kl: float | None = None
    mean_q: float | None = None
    seconds_episodes: float = 0.0
    seconds_mismatch: float = 0.0
    seconds_learning: float = 0.0


@dataclass(frozen=True, kw_only=True)
class RunIdentity:
    """The columns of the runs table that are known before the run starts."""

    run_id: str
    sweep: str
    env: str
    shift_kind: str | None
    shift_level: float
    method: str
    variant: str  # the cell's other grid values, as `key=value, ...`
    seed: int
    budget: int
    settings: str  # JSON
    versions: str  # JSON
    data_hash: str
    physics_hash: str


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    """The columns of the runs table that the run measures. Returns are the deployed policy's, from audits."""

    prior_return: float | None = None
    floor: float | None = None
    mean_return: float | None = None
    final_return: float | None = None
    stability_gap: float | None = None
    floor_violated: bool | None = None
    worst_drop: float | None = None
    final_gain: float | None = None
    best_gain: float | None = None
    admit_rate: float | None = None
    steps_collect: int = 0
    steps_prior: int = 0
    steps_gate: int = 0
    steps_audit: int = 0
