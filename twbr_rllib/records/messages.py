"""The plain values that the parts hand to one another: about the system, about learning, and about progress."""

import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

Blend = Literal["mixture", "product"]
SECONDS_BETWEEN_LINES = 10.0

ShowProgress = Callable[[str, int, int], None]  # long work reports a label, how much is done, and the total


@dataclass(frozen=True)
class System:
    """What learning needs to know about a system, with or without a simulator."""

    observation_size: int
    action_low: tuple[float, ...]
    action_high: tuple[float, ...]
    max_episode_steps: int

    @property
    def action_size(self) -> int:
        return len(self.action_low)


@dataclass(frozen=True)
class Hyperparameters:
    """How to learn until the controller next speaks. Nothing else sets these."""

    anchor: Mapping[str, float]  # the priors that the KL term pulls toward, by name; the weights sum to 1
    kl_weight: float
    threshold: float  # offline rows are admitted up to this mismatch
    offline_mass: float  # the weight of the offline term in the critic's loss
    blend: Blend = "mixture"  # how several anchors combine
    step_scale: float = 1.0  # multiplies the actor's step size
    exploration_scale: float = 1.0  # multiplies the anchor's action noise, which the candidate's follows
    failure_reward: float = 0.0  # what each step after a failure is worth to the critics; never above 0
    reach: float = 2.0  # the most that a correction may add to the prior's command, in half action ranges
    played_well: Any = None  # the policy that the KL term pulls toward in place of the priors, if there is one


@dataclass(frozen=True)
class Overlap:
    """How much of the offline data still holds on the target."""

    admit_rate: float  # the share of rows with a positive weight, at the prescribed threshold
    reference_admit_rate: float | None = None  # the share within `replay.threshold`; None where nothing is scored
    median_mismatch: float | None = None
    fallback: str | None = None  # why the estimator gave no scores, so that only online rows are replayed
    reward_only_share: float = 0.0  # of the rows, those whose dynamics hold and whose reward does not
    tolerance: float | None = None  # the mismatch that is worth replaying, if it was just measured


@dataclass(frozen=True)
class Losses:
    """Means over one call's updates. None where a learner has no such quantity, or took no such step."""

    critic_loss: float | None = None
    actor_loss: float | None = None
    kl: float | None = None
    mean_q: float | None = None
    td_drift: float | None = None  # the mean squared TD error on offline rows
    td_drift_admitted: float | None = None
    reach: float | None = None  # of a correction, in half action ranges
    model_trust: float | None = None  # the weight of the model's rollouts, from 0 to 1


def silent(label: str, done: int, total: int) -> None:
    """The `ShowProgress` that shows nothing."""


def printing_progress() -> ShowProgress:
    """For where no bar can be drawn, as in a log or a worker: a line on standard error, now and then."""
    due_at = time.monotonic() + SECONDS_BETWEEN_LINES

    def show(label: str, done: int, total: int) -> None:
        nonlocal due_at
        if done < total and time.monotonic() >= due_at:
            due_at = time.monotonic() + SECONDS_BETWEEN_LINES
            print(f"{label}: {done:,} of {total:,}", file=sys.stderr, flush=True)

    return show
