"""A round's outcome in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from twbr_rllib.control.rounds import RoundController
from twbr_rllib.experiments.batch.ledger import Ledger, Round
from twbr_rllib.experiments.batch.wording import bound_caveat, counted, numbered
from twbr_rllib.records.rows import GateRow, Verdict
from twbr_rllib.settings.run import RunSettings


@dataclass(frozen=True)
class Flaws:
    """What may keep a round's candidate from passing, whatever its returns. Episodes are given by number."""

    missing: list[int]
    second_attempts: list[int]
    candidate_aborts: list[int]
    upheaval: str | None  # what voided the round as a whole

    @classmethod
    def of(cls, ledger: Ledger, planned: Round, upheaval: str | None) -> Self:
        entries, tested = ledger.entries(), len(planned.plan.requests) - 1 if planned.plan.gate else None
        filled = [(slot, entries[slot.number]) for slot in planned.slots if slot.number in entries]
        return cls(
            missing=[slot.number for slot in ledger.missing(planned)],
            second_attempts=[slot.number for slot, entry in filled if entry.is_second_attempt],
            candidate_aborts=[slot.number for slot, entry in filled if entry.aborted and slot.request == tested],
            upheaval=upheaval,
        )

    @property
    def of_the_round(self) -> str | None:
        if self.upheaval:
            return self.upheaval
        causes = {"left out": self.missing, "run again after a withdrawal": self.second_attempts}
        return " and ".join(f"it had {numbered(which)} {how}" for how, which in causes.items() if which) or None


def verdict_sentences(
    planned: Round, decision: GateRow | None, flaws: Flaws, controller: RoundController, settings: RunSettings
) -> Iterator[str]:
    flaw, gate = flaws.of_the_round, controller.certifier.gate
    if planned.plan.gate is None:
        yield f"Round {planned.number} is closed. It had no candidate."
    elif decision is not None and decision.verdict is Verdict.HARMFUL:
        yield from _harmful(decision)
    elif flaw:
        yield f"NOT CERTIFIED: the candidate of this round cannot pass, because {flaw}."
    elif flaws.candidate_aborts and not controller.bounds_aborts:
        yield (
            f"NOT CERTIFIED: the candidate cannot pass, because it aborted {numbered(flaws.candidate_aborts)}, and "
            "nothing bounds what that would have come to. With gate.return_range, an abort counts as the lowest return."
        )
    elif decision is not None:
        yield from _passed(decision, settings) if decision.verdict is Verdict.PASS else _inconclusive(decision)
    elif gate is not None:
        yield (
            f"NO VERDICT YET: the candidate has had {controller.certifier.played} of up to {gate.terms.max_episodes} "
            "episodes, so its gate goes on in the next round."
        )
    else:
        yield "NOT CERTIFIED: the priors have set no bar that the candidate could reach, so it was not judged."
    if planned.plan.gate is None and flaw:
        yield f"Because {flaw}, the policies concerned gain no evidence from it. Its rows are still learned from."
    if any(request.prior for request in planned.plan.requests) or controller.survey.opening:
        yield from _priors(controller)


def _passed(decision: GateRow, settings: RunSettings) -> Iterator[str]:
    gate = settings.gate
    reference = "the best prior's" if gate.baseline is None else "gate.baseline"
    yield f"PASSED: {_returns(decision)}."
    yield f"Its lower bound, {decision.lower:.5g}, reaches the bar, {decision.bar:.5g}."
    yield (
        f"With {100 * (1 - gate.delta):g}% confidence, its expected return is not below {reference} by more than "
        f"{gate.epsilon}."
    )
    yield bound_caveat(decision.bound, guaranteed=decision.guaranteed)
    yield _failures(decision)


def _harmful(decision: GateRow) -> Iterator[str]:
    if decision.floor is not None and decision.upper < decision.floor:
        yield f"HARMFUL: {_returns(decision)}, clearly below the floor of about {decision.floor:.5g}."
    else:
        yield "HARMFUL: the candidate clearly breaks gate.max_failure_rate or gate.max_cost."
        yield _failures(decision)
    yield "Do not run it again. Learning has gone back to the deployed policy, and is now more cautious."


def _inconclusive(decision: GateRow) -> Iterator[str]:
    if decision.lower < decision.bar:
        yield (
            f"NOT CERTIFIED: {_returns(decision)}, but its lower bound, {decision.lower:.5g}, is below the bar, "
            f"{decision.bar:.5g}."
        )
    else:
        yield "NOT CERTIFIED: the return is high enough, but gate.max_failure_rate or gate.max_cost may not hold."
        yield _failures(decision)
    yield "That does not show that it is bad. Learning goes on from it."


def _returns(decision: GateRow) -> str:
    return f"over {counted(decision.episodes, 'episode')} the candidate's mean return was {decision.mean:.5g}"


def _failures(decision: GateRow) -> str:
    return (
        f"It failed in {decision.failures} of {decision.episodes} episodes, which bounds its failure rate by "
        f"{decision.failure_rate_upper:.0%}."
    )


def _priors(controller: RoundController) -> Iterator[str]:
    if controller.survey.opening:
        yield "The next round measures the priors again."
        return
    choice = controller.survey.choice
    for name, record in choice.records.items():
        yield f"The prior `{name}` has a mean return of {record.mean:.5g} over {len(record.outcomes)} episodes."
    yield f"The next candidate's bar is about {max(choice.bar, controller.certifier.ratchet):.5g}."
