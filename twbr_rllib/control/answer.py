"""How a run ends, in plain words: certified, better so far, or keep your controller."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from twbr_rllib.control.budget import with_margin
from twbr_rllib.control.certifier import Test
from twbr_rllib.control.controller import Controller
from twbr_rllib.control.episodes import Outcome
from twbr_rllib.records.rows import Answer, Reason, Verdict, claims

_MOST_EPISODES_ADVISED = 1000  # a gain that needs more to certify is too small to call one
_NO_PASS = {
    Reason.RETURN: "no candidate was shown to be better",
    Reason.FAILURES: "the last candidate failed too often",
    Reason.COST: "the last candidate was not shown to keep gate.max_cost",
    Reason.WORSE: "the last candidate was worse",
}


@dataclass(frozen=True)
class Conclusion:
    answer: Answer
    statement: str
    episodes_needed: int | None = None


@dataclass(frozen=True)
class Prospect:
    """A policy that has done better than the prior, and the test that could still certify it."""

    test: Test
    outcomes: Sequence[Outcome]
    episodes_needed: int


def conclude(controller: Controller) -> Conclusion:
    """The answer, if the run were to end now."""
    name, priors = controller.schedule.prior, controller.priors
    keep = f"KEEP YOUR CONTROLLER, the prior `{name}`"
    if priors.opening or priors.stale:
        return Conclusion(Answer.KEEP_CONTROLLER, f"{keep}: the priors were not measured on the target as it is now.")
    prior_return = priors.choice.records[name].mean
    beside = f"and the prior `{name}` {prior_return:.5g}"
    passed = None if controller.deployed.prior else controller.certifier.pass_of(controller.deployed.policy_hash)
    if passed and passed.guaranteed:
        return Conclusion(
            Answer.CERTIFIED,
            f"CERTIFIED: the new policy passed the gate; it averaged {passed.mean:.5g} over {passed.episodes} "
            f"episodes, {beside}. {claims(passed, controller.settings.gate.delta)}",
        )
    if prospect := best_prospect(controller):
        mean, needed = fmean(one.episode_return for one in prospect.outcomes), prospect.episodes_needed
        played = f"{len(prospect.outcomes)} episode{'s' * (len(prospect.outcomes) != 1)}"
        return Conclusion(
            Answer.BETTER_SO_FAR,
            f"BETTER SO FAR, NOT CERTIFIED: the new policy averaged {mean:.5g} over {played}, {beside}. If it goes on "
            f"like this, certifying it takes up to {needed:,} more episode{'s' * (needed != 1)}.",
            needed,
        )
    return Conclusion(Answer.KEEP_CONTROLLER, f"{keep}, which averaged {prior_return:.5g}: {_why_not(controller)}.")


def best_prospect(controller: Controller) -> Prospect | None:
    """The one that is nearest to a certificate."""
    prospects = filter(None, (_prospect(controller, *each) for each in controller.contenders.items()))
    return min(prospects, key=lambda prospect: prospect.episodes_needed, default=None)


def _prospect(controller: Controller, policy_hash: str, outcomes: Sequence[Outcome]) -> Prospect | None:
    choice = controller.priors.choice
    if not outcomes or controller.why_no_candidates:
        return None
    is_better = fmean(one.episode_return for one in outcomes) > choice.records[choice.leader].mean
    fails_more = fmean(one.failed for one in outcomes) > choice.yardstick.failure_rate
    if not is_better or (fails_more and controller.settings.gate.max_failure_rate is None):
        return None
    if (test := controller.certifier.sequel(controller.reference, policy_hash)) is None:
        return None
    needed = with_margin(test.gate.episodes_needed(outcomes))
    return Prospect(test, outcomes, int(needed)) if needed <= _MOST_EPISODES_ADVISED else None


def _why_not(controller: Controller) -> str:
    last = next(reversed(controller.certifier.decisions), None)
    if controller.certifier.is_void:
        return "an episode lay outside the declared range, so nothing can be certified"
    if controller.settings.gate.enabled and (cause := controller.why_no_candidates):
        return cause
    if last is not None and last.verdict is Verdict.PASS and controller.deployed.prior is not None:
        return "the pass of the last candidate no longer stands"
    return _NO_PASS[last.reason if last and last.reason else Reason.RETURN]
