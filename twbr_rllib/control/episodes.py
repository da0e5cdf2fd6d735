"""Episodes as the controller sees them: what it asks for, what it is told, and what each is worth to a decision.

It knows a policy only by its hash. Failures are charged here, so that failing never pays.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, pstdev
from typing import Self

from twbr_rllib.errors import InputError
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.settings.gate import GateSettings, lowered

_SPREADS_BELOW_THE_WORST = 2  # without them, one episode in five of a policy as good as the prior would be a failure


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


def require_costs(gate: GateSettings, outcomes: Sequence[Outcome]) -> None:
    if gate.max_cost is not None and any(outcome.cost is None for outcome in outcomes):
        raise InputError(
            'gate.max_cost is set, but an episode reported no cost. Put each step\'s cost in info["cost"], or remove '
            "gate.max_cost."
        )


def broken_range(gate: GateSettings, outcomes: Sequence[Outcome]) -> str | None:
    """A notice, if a return or a cost lies outside its declared range."""
    for outcome in outcomes:
        cost = None if gate.max_cost is None else outcome.cost
        for name, value, ends in (
            ("return", outcome.episode_return, gate.return_range),
            ("cost", cost, gate.cost_range),
        ):
            if ends is not None and value is not None and not ends[0] <= value <= ends[1]:
                return (
                    f"THE GUARANTEE IS VOID: an episode's {name} was {value:.6g}, outside gate.{name}_range "
                    f"[{ends[0]:g}, {ends[1]:g}]. Every bound of this run is only approximate. Widen the range, and "
                    "run again."
                )
    return None


def broken_limit(gate: GateSettings, prior: str, outcomes: Sequence[Outcome]) -> str | None:
    """A notice, if the prior that is about to be deployed seems to break a limit that candidates must keep."""
    cost = sum(outcome.cost or 0.0 for outcome in outcomes) / len(outcomes)
    failure_rate = sum(outcome.failed for outcome in outcomes) / len(outcomes)
    for name, seen, limit in (("cost", cost, gate.max_cost), ("failure_rate", failure_rate, gate.max_failure_rate)):
        if limit is not None and seen > limit:
            return (
                f"The prior `{prior}` is deployed although its mean {name.replace('_', ' ')}, {seen:.4g}, is above "
                f"gate.max_{name}. That limit binds only candidates; list only priors that are safe to run."
            )
    return None
