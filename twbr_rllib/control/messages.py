"""What the controller asks for, and what it is told. It knows a policy only by its hash."""

from dataclasses import dataclass

from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.messages import Hyperparameters


@dataclass(frozen=True)
class Request:
    """One wave of episodes, which may be played side by side."""

    purpose: Purpose
    policy_hash: str
    episodes: int
    max_steps: int
    prior: str | None = None  # the policy's name, if it is a prior; two priors may share a hash


@dataclass(frozen=True, slots=True)
class Outcome:
    """All that the controller learns of an episode."""

    episode_return: float
    length: int
    cost: float | None = None
    failed: bool = False
    early_return: float = 0.0  # over the steps that a screening rollout would play
    median_reward: float = 0.0
    raw_return: float | None = None  # once `Valuation.counted` has replaced `episode_return`
    is_reported_failure: bool = False  # once it is counted: the environment called it a failure, as in a trip
    best_return: float | None = None  # if an operator stopped it; `episode_return` is then the worst it could have had

    @property
    def is_aborted(self) -> bool:
        return self.best_return is not None


@dataclass(frozen=True)
class UpdateRequest:
    updates: int
    hyperparameters: Hyperparameters
