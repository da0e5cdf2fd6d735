"""The centre of the trust region: the last policy that played well."""

import math
from dataclasses import dataclass

_SLACK = 0.2  # of the way from the level down to a total loss
_FADING = 0.25


@dataclass
class MovingAnchor:
    """A lucky episode would hold it still for ever, so the level fades toward the returns that follow."""

    policy_hash: str | None = None  # None while it is the prior
    level: float = -math.inf  # the best recent return
    previous_hash: str | None = None

    def see(self, policy_hash: str, mean_return: float, *, floor: float, failure_return: float) -> None:
        level = max(self.level, floor)
        if mean_return >= level - _SLACK * (level - failure_return) and policy_hash != self.policy_hash:
            self.policy_hash, self.previous_hash = policy_hash, self.policy_hash
        self.level = max(mean_return, level + _FADING * (mean_return - level))

    def see_failure(self, policy_hash: str) -> None:
        """One good episode may have made it the anchor just before."""
        if policy_hash == self.policy_hash:
            self.policy_hash, self.previous_hash = self.previous_hash, None
