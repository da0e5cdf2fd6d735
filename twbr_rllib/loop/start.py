"""How close the candidate starts to a prior that came from outside."""

from dataclasses import dataclass
from typing import Self

from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.imported import NetworkPolicy
from twbr_rllib.policies.modes import action_gap
from twbr_rllib.records.episodes import Episode

_ROUNDING = 1e-4


@dataclass(frozen=True)
class Start:
    error: float
    notice: str | None

    @classmethod
    def measure(cls, candidate: GaussianPolicy, name: str, prior: Policy, unseen: Episode) -> Self:
        """`unseen` is an episode that the candidate was not fitted on."""
        error = action_gap(candidate, prior, unseen.transitions.observations)
        if error < _ROUNDING:
            return cls(error, None)
        return cls(
            error,
            f"The candidate starts from a copy of the prior `{name}`. On a fresh episode, their actions differ by "
            f"{error:.1%} of half the action range (RMS). {_way_closer(candidate, prior)}",
        )


def _way_closer(candidate: GaussianPolicy, prior: Policy) -> str:
    if isinstance(prior, GaussianPolicy) or (isinstance(prior, NetworkPolicy) and prior.is_built_like_ours):
        theirs, ours = ([len(bias) for bias in policy.biases[:-1]] for policy in (prior, candidate))
        if theirs and theirs != ours:
            return f"With networks.hidden: {theirs}, it would take the prior's own weights."
    return "For a closer one, raise pretrain.cloning_updates or networks.hidden."
