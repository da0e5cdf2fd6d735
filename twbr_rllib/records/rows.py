"""One row of each result table, and what a gate's row claims. docs/results-format.md explains the columns."""

import math
from dataclasses import dataclass
from enum import StrEnum

from twbr_rllib.records.episodes import Purpose

RECORDED_PACKAGES = ("twbr-rllib", "torch", "ray", "gymnasium", "mujoco", "numpy")  # in a run's `versions`


class Status(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    STOPPED = "stopped"
    FAILED = "failed"


class Verdict(StrEnum):
    PASS = "pass"
    INCONCLUSIVE = "inconclusive"
    HARMFUL = "harmful"


class Reason(StrEnum):
    """What kept a candidate from passing."""

    RETURN = "return"  # its lower bound did not reach the bar
    FAILURES = "failures"  # it failed more often than the prior, or `gate.max_failure_rate` was not shown
    COST = "cost"
    WORSE = "worse"  # it cleared the bar, but the deployed policy is better


class Answer(StrEnum):
    """How a run ends."""

    CERTIFIED = "certified"
    BETTER_SO_FAR = "better_so_far"
    KEEP_CONTROLLER = "keep_controller"


@dataclass(frozen=True, kw_only=True)
class EpisodeRow:
    steps: int  # the budget spent when the event ended, here and in every other row
    purpose: Purpose
    policy_hash: str
    seed: int
    episode_return: float
    length: int
    cost: float | None = None
    failed: bool = False  # by the environment's word, or by a return below the failure return
    cut_short: bool = False  # by the end of the budget, or by the screen; no bound uses its return
    counted_return: float | None = None  # what decisions use: charged for a failure, and at least the failure return
    balance: float | None = None  # of the account, after this episode
    takeovers: int | None = None  # the steps that a shield gave to the prior


@dataclass(frozen=True, kw_only=True)
class GateRow:
    steps: int
    policy_hash: str
    episodes: int
    mean: float
    lower: float  # by `bound`, wrong with chance `delta`; a candidate passes when it reaches `bar`
    upper: float  # by Student's t at 95%; a candidate is harmful when it is below `floor`
    bar: float
    verdict: Verdict
    bound: str
    guaranteed: bool
    floor: float | None = None  # as the controller estimates it, without audits
    delta: float | None = None
    worst_return: float | None = None
    failures: int | None = None
    failure_rate_upper: float | None = None  # guaranteed, whatever the bound, and wrong with chance `delta`
    cost_upper: float | None = None
    failure_return: float | None = None  # `mean`, `lower` and `upper` count no episode below it
    reason: Reason | None = None  # None for a pass


@dataclass(frozen=True, kw_only=True)
class ProgressRow:
    steps: int
    deployed_hash: str
    deployed_return: float | None  # of the policy that is deployed from `steps` on, by the run's `returns_from`
    regime: str | None
    admit_rate: float | None
    kl_weight: float
    threshold: float
    certified: bool | None = None  # the deployed policy is certified to be above the floor; None without a gate
    prior: str | None = None
    offline_mode: str | None = None
    offline_mass: float | None = None
    transferability: float | None = None
    median_mismatch: float | None = None
    updates: int | None = None  # so far
    td_drift: float | None = None
    td_drift_admitted: float | None = None
    critic_loss: float | None = None
    actor_loss: float | None = None
    kl: float | None = None
    mean_q: float | None = None
    seconds_episodes: float = 0.0
    seconds_mismatch: float = 0.0
    seconds_learning: float = 0.0
    balance: float | None = None  # of the account; None without a gate
    failures: int | None = None  # so far
    reach: float | None = None
    model_trust: float | None = None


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
    observation_parts: str | None = None  # JSON: a dict observation's keys and sizes, in the order they are joined


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    """The columns of the runs table that the run measures. Returns are the deployed policy's."""

    prior_return: float | None = None
    floor: float | None = None
    mean_return: float | None = None
    final_return: float | None = None
    stability_gap: float | None = None
    floor_violated: bool | None = None
    worst_drop: float | None = None
    final_gain: float | None = None
    best_gain: float | None = None
    worst_return: float | None = None  # the worst deployed policy's, on `audit.worst_episodes` fresh episodes
    worst_floor: float | None = None  # from as many of the best prior
    worst_violated: bool | None = None
    admit_rate: float | None = None
    steps_collect: int = 0
    steps_prior: int = 0
    steps_gate: int = 0
    steps_trial: int = 0
    steps_audit: int = 0
    prior: str | None = None  # the chosen one
    certified_from: int | None = None  # the steps since which every deployed policy has been certified
    bound: str | None = None
    guaranteed: bool | None = None
    delta_spent: float | None = None
    worst_gate_return: float | None = None
    drift_alarms: int = 0
    last_alarm: int | None = None  # the steps at the last of them
    distillation_error: float | None = None  # of the first candidate's actions from an outside prior's
    notices: str | None = None  # one a line
    returns_from: str | None = None  # `audits`, or the `budget`'s own episodes
    played_return: float | None = None  # the mean of the budget's whole episodes, whoever played them
    failures: int | None = None  # among the budget's episodes
    candidate_failures: int | None = None  # of those, the ones in trials and gates
    failure_return: float | None = None
    allowance: float | None = None
    lowest_balance: float | None = None  # after any candidate's episode
    answer: Answer | None = None  # once the budget is spent
    episodes_needed: int | None = None  # to certify the policy that is better so far
    statement: str | None = None  # the answer in plain words
    takeovers: int | None = None  # among the budget's steps; None where no shield is in use
    worst_episode: float | None = None  # the lowest return among those that `played_return` averages


def claims(gate: GateRow, delta: float) -> str:
    """What a pass under a guaranteed bound claims. Each claim is wrong with chance at most `delta`, the run's."""
    confidence = f"{100 * (1 - delta):g}% confidence"
    counting = "" if gate.failure_return is None else f", counting no episode below {gate.failure_return:.5g}"
    floor = "" if gate.floor is None else f" The floor is {gate.floor:.5g}."
    mean = f"With {confidence}, its mean return is at least {gate.lower:.5g}{counting}.{floor}"
    if gate.failure_rate_upper is None:
        return mean
    return (
        f"{mean} It failed in {gate.failures} of {gate.episodes} episodes, so with {confidence} it fails in at most "
        f"{math.ceil(1000 * gate.failure_rate_upper) / 10:g}% of episodes."
    )
