"""A round's outcome in plain words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from twbr_rllib.batch.control.controller import RoundController
from twbr_rllib.batch.ledger import Ledger, Round
from twbr_rllib.batch.run import RoundResult
from twbr_rllib.batch.wording import approximate_caveat, counted, numbered
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.rows import GateRow, Reason, Verdict

_SET_BACK = "Learning has gone back to the deployed policy, and is now more cautious."


@dataclass(frozen=True)
class Flaws:
    """What may keep a round's candidate from passing, whatever its returns. Episodes are given by number."""

    missing: list[int]
    second_attempts: list[int]
    upheaval: str | None  # what voided the round as a whole

    @classmethod
    def of(cls, ledger: Ledger, planned: Round, upheaval: str | None, *, is_stopped: bool = False) -> Self:
        """What the plan said to leave out after a failure is no flaw."""
        entries = ledger.entries()
        slots = [
            slot for slot in planned.slots if not (is_stopped and planned.request_of(slot).purpose.is_a_candidates)
        ]
        numbers = [slot.number for slot in slots]
        return cls(
            missing=[number for number in numbers if number not in entries],
            second_attempts=[number for number in numbers if number in entries and entries[number].is_second_attempt],
            upheaval=upheaval,
        )

    @property
    def of_the_round(self) -> str | None:
        if self.upheaval:
            return self.upheaval
        causes = {"left out": self.missing, "run again after a withdrawal": self.second_attempts}
        return " and ".join(f"it had {numbered(which)} {how}" for how, which in causes.items() if which) or None


def verdict_of(result: RoundResult, controller: RoundController) -> Verdict | None:
    """A candidate that was stopped in its trials is harmful too, though no gate says so."""
    if result.decision is not None:
        return result.decision.verdict
    return Verdict.HARMFUL if result.is_stopped and controller.certifier.gate is None else None


def verdict_sentences(
    planned: Round, result: RoundResult, means: Sequence[float | None], flaws: Flaws, controller: RoundController
) -> Iterator[str]:
    """`means` holds a mean return for each request."""
    decision, flaw, gate = result.decision, flaws.of_the_round, controller.certifier.gate
    if is_harmful := verdict_of(result, controller) is Verdict.HARMFUL:
        yield from _harmful(result)
    elif planned.plan.gate is None:
        yield f"Round {planned.number} is closed. It had no gate."
    elif flaw:
        yield f"NOT CERTIFIED: the candidate of this round cannot pass, because {flaw}."
    elif decision is not None:
        yield from _passed(decision) if decision.verdict is Verdict.PASS else _inconclusive(decision)
    elif gate is not None:
        yield (
            f"NO VERDICT YET: the candidate has had {len(gate.outcomes)} of up to {gate.terms.max_episodes} episodes, "
            "so its gate goes on in the next round."
        )
    else:
        yield "NOT CERTIFIED: the priors have set no bar that the candidate could reach, so it was not judged."
    if (is_harmful or planned.plan.gate is None) and flaw:
        yield f"Because {flaw}, the policies concerned gain no evidence from it."
    yield from _trials(planned, means)
    if result.failures:
        yield f"{counted(result.failures, 'episode')} of this round failed, {result.candidate_failures} by a candidate."
    if any(request.prior for request in planned.plan.requests) or controller.priors.opening:
        yield from _priors(controller)


def _passed(decision: GateRow) -> Iterator[str]:
    yield f"PASSED{'' if decision.guaranteed else ', BUT NOT CERTIFIED'}: {_returns(decision)}."
    yield f"Its lower bound, {decision.lower:.5g}, reaches the bar, {decision.bar:.5g}."
    if not decision.guaranteed:
        yield approximate_caveat(decision.bound)


def _harmful(result: RoundResult) -> Iterator[str]:
    decision = result.decision
    if result.is_stopped or decision is None:
        yield f"HARMFUL: the candidate failed in {counted(result.candidate_failures, 'episode')}."
    elif decision.reason is Reason.FAILURES:
        yield f"HARMFUL: the candidate failed too often, in {decision.failures} of {decision.episodes} episodes."
    elif decision.reason is Reason.COST:
        yield "HARMFUL: the candidate clearly breaks gate.max_cost."
    else:
        yield f"HARMFUL: {_returns(decision)}, clearly below the floor of about {decision.floor:.5g}."
    yield f"Do not run it again. {_SET_BACK}"


def _inconclusive(decision: GateRow) -> Iterator[str]:
    doubts = {
        Reason.RETURN: f"its lower bound, {decision.lower:.5g}, is below the bar, {decision.bar:.5g}",
        Reason.FAILURES: f"with {decision.failures} failures it was not shown to fail seldom enough",
        Reason.COST: "it was not shown to keep gate.max_cost",
        Reason.WORSE: "the deployed policy is better",
    }
    yield f"NOT CERTIFIED: {_returns(decision)}, but {doubts[decision.reason or Reason.RETURN]}."
    yield "Learning goes on from it."


def _returns(decision: GateRow) -> str:
    return f"over {counted(decision.episodes, 'episode')} the candidate's mean return was {decision.mean:.5g}"


def _trials(planned: Round, means: Sequence[float | None]) -> Iterator[str]:
    for request, mean in zip(planned.plan.requests, means, strict=True):
        if request.purpose is Purpose.TRIAL and mean is not None:
            kind = "as a gate would test it" if request.policy_hash == planned.plan.probe else "with exploration noise"
            yield f"In its trials {kind}, the candidate averaged {mean:.5g}."


def _priors(controller: RoundController) -> Iterator[str]:
    if controller.priors.opening:
        yield "The next round measures the priors again."
        return
    choice = controller.priors.choice
    for name, record in choice.records.items():
        yield f"The prior `{name}` has a mean return of {record.mean:.5g} over {len(record.outcomes)} episodes."
    yield f"The next candidate's bar is about {max(choice.bar, controller.certifier.ratchet):.5g}."
