"""How a run ends, in plain words."""

from dataclasses import dataclass

from twbr_rllib.records.rows import Answer, GateRow, claims


@dataclass(frozen=True)
class Conclusion:
    answer: Answer
    statement: str
    episodes_needed: int | None = None


def certified(gate: GateRow, delta: float, prior: str, prior_return: float) -> Conclusion:
    measured = f"it averaged {gate.mean:.5g} over {gate.episodes} episodes, and the prior `{prior}` {prior_return:.5g}"
    return Conclusion(Answer.CERTIFIED, f"CERTIFIED: the new policy passed the gate; {measured}. {claims(gate, delta)}")


def better_so_far(mean: float, episodes: int, prior: str, prior_return: float, needed: int) -> Conclusion:
    statement = (
        f"BETTER SO FAR, NOT CERTIFIED: the new policy averaged {mean:.5g} over {episodes} "
        f"episode{'s' * (episodes != 1)}, and the prior `{prior}` {prior_return:.5g}. If it goes on like this, "
        f"certifying it takes up to {needed:,} more episode{'s' * (needed != 1)}."
    )
    return Conclusion(Answer.BETTER_SO_FAR, statement, needed)


def keep_controller(prior: str, prior_return: float | None, cause: str) -> Conclusion:
    measured = "" if prior_return is None else f", which averaged {prior_return:.5g}"
    return Conclusion(Answer.KEEP_CONTROLLER, f"KEEP YOUR CONTROLLER, the prior `{prior}`{measured}: {cause}.")
