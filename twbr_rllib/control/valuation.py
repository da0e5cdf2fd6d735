"""What an episode is worth to a decision, so that failing never pays and every value has a lowest end."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, pstdev
from typing import Self

from twbr_rllib.control.messages import Outcome
from twbr_rllib.settings.gate import GateSettings, lowered

_SPREADS_BELOW_THE_WORST = 2  # without them, one episode in five of a policy as good as the prior would be a failure


def discounted_steps(start: int, stop: int, discount: float) -> float:
    return stop - start if discount == 1 else (discount**start - discount**stop) / (1 - discount)


def highest_cost(gate: GateSettings) -> float | None:
    """What the failure return is to returns: a costlier episode is a failure, and counts as this."""
    if gate.max_cost is None:
        return None
    return gate.cost_range[1] if gate.cost_range else gate.max_cost + abs(gate.max_cost)


@dataclass(frozen=True)
class Valuation:
    failure_return: float  # what a total loss is worth
    horizon: int
    discount: float = 1.0
    highest_cost: float | None = None

    @classmethod
    def derive(cls, gate: GateSettings, horizon: int, priors: Collection[Sequence[Outcome]]) -> Self:
        """From each prior's first episodes, before any candidate's."""
        given = gate.failure_return
        if given is None and gate.return_range:
            given = gate.return_range[0]
        if given is None:
            given = _total_loss(gate, [[_completed(one, horizon, gate.discount) for one in each] for each in priors])
        return cls(given, horizon, gate.discount, highest_cost(gate))

    @property
    def failure_reward(self) -> float:
        """The charge for each step that a failure leaves unplayed."""
        return min(self.failure_return, 0.0) / discounted_steps(0, self.horizon, self.discount)

    def charged(self, episode_return: float, length: int, *, failed: bool) -> float:
        return episode_return + failed * self.failure_reward * discounted_steps(length, self.horizon, self.discount)

    def reported(self, episode_return: float, length: int, *, failed: bool) -> float:
        """For the result columns. A positive return needs no charge, and stays comparable between runs."""
        return self.charged(episode_return, length, failed=failed and episode_return < 0)

    def counted(self, outcome: Outcome) -> Outcome:
        """As the gate, the account and the choice of prior see it."""
        value = self.charged(outcome.episode_return, outcome.length, failed=outcome.failed and not outcome.is_aborted)
        cost = (
            outcome.cost if outcome.cost is None or self.highest_cost is None else min(outcome.cost, self.highest_cost)
        )
        return replace(
            outcome,
            episode_return=max(value, self.failure_return),
            cost=cost,
            failed=outcome.failed or value < self.failure_return or cost != outcome.cost,
            raw_return=outcome.episode_return,
            is_reported_failure=outcome.failed and not outcome.is_aborted,
        )


def _completed(outcome: Outcome, horizon: int, discount: float) -> float:
    """A failed episode's return, had its usual cost gone on. A prior that fails early must not look cheap."""
    unplayed = discounted_steps(outcome.length, horizon, discount) if outcome.failed and not outcome.is_aborted else 0
    return outcome.episode_return + min(outcome.median_reward, 0.0) * unplayed


def _total_loss(gate: GateSettings, returns: Sequence[Sequence[float]]) -> float:
    """Nothing earned, or twice the cost; and lower where the priors' own returns or a wide epsilon come near that."""
    best = max(returns, key=fmean)
    mean = fmean(best) if gate.baseline is None else gate.baseline
    return min(
        mean - abs(mean),
        min(map(min, returns)),
        min(best) - _SPREADS_BELOW_THE_WORST * pstdev(best),
        2 * lowered(mean, gate.epsilon) - mean,
    )
