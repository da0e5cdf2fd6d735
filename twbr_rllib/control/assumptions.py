"""Checking each episode against what the user has declared."""

from collections.abc import Sequence

from twbr_rllib.control.messages import Outcome
from twbr_rllib.errors import InputError
from twbr_rllib.settings.gate import GateSettings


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
