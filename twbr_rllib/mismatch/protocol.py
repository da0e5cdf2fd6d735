"""What an estimator and a weight rule see, and what they answer. docs/mismatch.md builds one of each."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from twbr_rllib.nets.networks import ActorCritic, Gaussian
from twbr_rllib.nets.rows import PackedRows
from twbr_rllib.records.transitions import Transitions


class EstimateError(Exception):
    """No estimate can be made from these rows. The run goes on without offline rows, and reports the message."""


@dataclass(frozen=True)
class Evidence:
    """In `PackedRows`, observations are standardised, actions lie in [-1, 1], and rewards are unscaled."""

    offline: PackedRows  # the N rows to score: a uniform sample of the dataset, in its order
    recorded: Transitions  # the same rows, in the system's units
    episodes: Tensor  # [N]; the number of each one's episode in the dataset
    online: PackedRows  # M rows from the target, oldest first
    recency: Tensor  # [M]; how much each counts: 1, or less under `mismatch.half_life`
    step: int  # the steps taken on the target
    generator: torch.Generator  # draw from it, so that a run can be repeated and resumed
    networks: ActorCritic | None = None  # None outside a run, and in one that learns a correction

    def critic(self, observations: Tensor, actions: Tensor) -> Tensor:
        """Each critic's value, in scaled rewards. Shapes: [B, O], [B, A] -> [E, B]."""
        return self._networks.critics(torch.cat([observations, actions], dim=-1))[..., 0].detach()

    def policy(self, observations: Tensor) -> Tensor:
        """The candidate's action, without noise. Shapes: [B, O] -> [B, A]."""
        return Gaussian.from_head(self._networks.actor(observations)[0]).mean.tanh().detach()

    @property
    def _networks(self) -> ActorCritic:
        if self.networks is None:
            raise EstimateError("outside a run there is no critic and no policy, nor with `residual.enabled`")
        return self.networks


@dataclass(frozen=True)
class RewardShift:
    """How the target's reward for the same step differs. All are [N]."""

    gap: Tensor  # in standard deviations of the offline reward
    spread: Tensor
    change: Tensor  # the target's reward less the recorded one, in the system's units

    @property
    def bound(self) -> Tensor:
        return self.gap + self.spread


@dataclass(frozen=True)
class Mismatch:
    """Root mean squares over the state's dimensions, in standard deviations of the offline one-step change."""

    gap: Tensor  # [N]; how far the dynamics differ
    spread: Tensor  # [N]; how much of that the online rows have not settled
    by_dimension: Tensor | None = None  # [N, O]; the target's change of state less the source's
    reward: RewardShift | None = None

    @classmethod
    def of(cls, scores: "Mismatch | Tensor") -> "Mismatch":
        return scores if isinstance(scores, Mismatch) else cls(scores, torch.zeros_like(scores))

    @property
    def bound(self) -> Tensor:
        """The paper's U."""
        return self.gap + self.spread

    def to(self, device: torch.device) -> "Mismatch":
        """Also cuts any tie to the estimator's own gradients."""

        def moved(values: Tensor) -> Tensor:
            return values.detach().to(device, torch.float32)

        reward = None if self.reward is None else RewardShift(*map(moved, vars(self.reward).values()))
        by_dimension = None if self.by_dimension is None else moved(self.by_dimension)
        return Mismatch(moved(self.gap), moved(self.spread), by_dimension, reward)


class Estimator(Protocol):
    def fit(self, evidence: Evidence) -> None:
        """Learn from this evidence alone: a checkpoint keeps the scores, and nothing of the estimator."""
        ...

    def score(self, evidence: Evidence) -> Mismatch | Tensor:
        """The mismatch of each offline row, or just its U [N]. The rows need not be those that `fit` saw."""
        ...


class WeightRule(Protocol):
    def __call__(self, evidence: Evidence, mismatch: Mismatch, threshold: float) -> Tensor:
        """Each offline row's weight [N], which is 0 for a row that must not be replayed."""
        ...
