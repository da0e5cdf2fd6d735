"""When the operator must stop running a round's candidate, since no program of ours can interrupt them."""

from twbr_rllib.batch.control.controller import RoundController
from twbr_rllib.batch.ledger import Entry, Ledger, Round
from twbr_rllib.batch.wording import counted
from twbr_rllib.bounds.student import STUDENT
from twbr_rllib.control.episodes import Outcome
from twbr_rllib.control.gate import HARM_DELTA
from twbr_rllib.records.episodes import Purpose

STOP = "STOP RUNNING THE CANDIDATE"


def stop_rule(planned: Round, files: list[str], *, has_limits: bool) -> str:
    """For the plan. `files` are the candidate's."""
    if (stakes := planned.plan.stakes) is None or stakes.stop_after is None or not files:
        return ""
    when = "at the first failure" if stakes.stop_after == 1 else f"after {stakes.stop_after} failures"
    cost = "" if (highest := stakes.valuation.highest_cost) is None else f", or its cost is above {highest:.5g}"
    return (
        f"STOP RUNNING {' and '.join(files)} {when} of {'either' if len(files) > 1 else 'it'}. An episode fails if it "
        f"{'crosses one of your limits, if it ' * has_limits}ends early without success, as by a trip, a fall or your "
        "own abort, or if its return is below "
        f"{stakes.valuation.failure_return:.5g}{cost}. Then run the other policies' episodes, upload all that you ran, "
        "and add --close. The verdict on the candidate is then harmful, and the episodes that you left out are not "
        "held against you."
    )


def failures_so_far(ledger: Ledger, planned: Round) -> int:
    """Of an open round, as far as it is uploaded."""
    entries = ledger.entries()
    uploaded = (entries[slot.number] for slot in planned.slots if slot.number in entries)
    return sum(_counted(entry, planned).failed for entry in uploaded)


def alarm(ledger: Ledger) -> str:
    """For the open round. Stopping a candidate early is always safe, and spares the system its other episodes."""
    if (planned := ledger.open_round) is None:
        return ""
    cause = _too_many_failures(ledger, planned) or _too_low(ledger, planned)
    return cause and (
        f"{STOP}. {cause} Upload all that you ran, and end the round with --close. The candidate's "
        "other episodes are not held against you."
    )


def lost_cover(planned: Round, controller: RoundController) -> str:
    """For an open round, after a withdrawal or a late upload has changed the account."""
    stakes, account = planned.plan.stakes, controller.account
    if stakes is None or not any(request.purpose.is_a_candidates for request in planned.plan.requests):
        return ""
    balance = account.balance - account.owed
    if account.failures_left >= (stakes.stop_after or 1) and balance >= min(stakes.most_loss, stakes.balance):
        return ""
    return (
        f"{STOP} of round {planned.number}. The account no longer covers its plan: the balance is "
        f"{balance:.5g}, and candidates have failed in {counted(account.failures, 'episode')}. Upload all that you "
        "ran, and end the round with --close."
    )


def _too_many_failures(ledger: Ledger, planned: Round) -> str:
    if (stakes := planned.plan.stakes) is None or stakes.stop_after is None:
        return ""
    own = {slot.number for slot in planned.slots if planned.request_of(slot).purpose.is_a_candidates}
    entries = [*ledger.entries().values(), *(entry for _, entry in ledger.abandoned(planned))]
    failed = [entry.source for entry in entries if entry.slot in own and _counted(entry, planned).failed]
    return f"It failed in {', '.join(failed)}." if len(failed) >= stakes.stop_after else ""


def _too_low(ledger: Ledger, planned: Round) -> str:
    entries = ledger.entries()
    tested = (slot.number for slot in planned.slots if planned.request_of(slot).purpose is Purpose.GATE)
    own = [entries[number] for number in tested if number in entries and not entries[number].aborted]
    returns = [_counted(entry, planned).episode_return for entry in own]
    if planned.floor is None or len(returns) < 2 or (upper := STUDENT.upper(returns, HARM_DELTA)) >= planned.floor:
        return ""
    return (
        f"After {len(returns)} episodes its return is at most {upper:.5g}, and the floor is about {planned.floor:.5g}."
    )


def _counted(entry: Entry, planned: Round) -> Outcome:
    outcome = Outcome(entry.episode_return, entry.length, entry.cost, entry.failed)
    return planned.plan.stakes.valuation.counted(outcome) if planned.plan.stakes else outcome
