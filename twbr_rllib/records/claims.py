"""What a pass under a guaranteed bound claims, in the user's units."""

import math

from twbr_rllib.records.rows import GateRow


def claims(gate: GateRow, delta: float) -> str:
    """Each is wrong with chance at most `delta`, which is the run's."""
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
