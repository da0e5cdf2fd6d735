"""The two things a run needs: something that learns, and somewhere to play episodes."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from twbr_rllib.policies.base import Policy
from twbr_rllib.records.episodes import Episode, Purpose
from twbr_rllib.records.messages import Hyperparameters, Losses, Overlap
from twbr_rllib.records.transitions import Transitions


class Learner(Protocol):
    """Owns the candidate, the buffers and the mismatch estimator. It never decides what is deployed."""

    def priors(self) -> Mapping[str, Policy]:
        """The run's priors by name, exactly as they would be deployed."""
        ...

    def restart_from(self, policy: Policy) -> None:
        """Make the candidate act as a prior or an earlier candidate does. The critic and the buffers are kept."""
        ...

    def observe(self, transitions: Transitions, *, failed: bool) -> None:
        """Add one episode from the target to the online buffer. A termination that is no failure is a success."""
        ...

    def forget_target(self) -> None:
        """The target has changed: drop the online rows, and the offline rows' weights that rested on them."""
        ...

    def reweigh(self, hyperparameters: Hyperparameters) -> Overlap:
        """Set the offline rows' weights, and first rescore them if that is due."""
        ...

    def learn(self, updates: int, hyperparameters: Hyperparameters) -> Losses: ...

    def candidate(self) -> Policy:
        """A frozen copy, which later learning does not change."""
        ...

    def predicted_gains(self, over: Policy) -> Sequence[float]:
        """By each critic: how much more the candidate's action is worth than `over`'s, in return, on online states."""
        ...


class EpisodeSource(Protocol):
    def play(self, policy: Policy, purpose: Purpose, seeds: Sequence[int], max_steps: int, steps: int) -> list[Episode]:
        """One episode for each seed, in order, each cut short after `max_steps`. `steps` is the budget spent so far."""
        ...
