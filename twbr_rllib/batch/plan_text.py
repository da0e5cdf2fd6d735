"""What `propose` prints, and writes to plan.txt."""

from collections.abc import Mapping

from twbr_rllib.batch.control.controller import RoundController
from twbr_rllib.batch.control.planner import RoundPlan
from twbr_rllib.batch.folder import BatchFolder
from twbr_rllib.batch.handout import policy_file
from twbr_rllib.batch.ledger import Ledger, Round
from twbr_rllib.batch.stops import stop_rule
from twbr_rllib.batch.wording import Message, counted, paragraphs, passed_how, sentence
from twbr_rllib.control.episodes import Request
from twbr_rllib.policies.files import StoredPolicy
from twbr_rllib.policies.onnx_file import is_self_contained
from twbr_rllib.policies.residual import ResidualPolicy
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.residual.exploration import straying


def reason(request: Request, plan: RoundPlan, controller: RoundController, ledger: Ledger) -> str:
    """Why the round has these episodes."""
    if request.purpose is Purpose.PRIOR:
        if controller.priors.opening:
            return f"Measures the prior `{request.prior}`. The best prior sets the bar that candidates must reach."
        return f"Measures the prior `{request.prior}` further, to settle which is best and to lower the bar."
    if request.purpose is Purpose.COLLECT:
        standing = "and measures it further" if request.prior else passed_how(certified=bool(controller.certified))
        return f"Gathers data with the deployed policy, {ledger.label(request.policy_hash)}, {standing}."
    warning = "It is NOT CERTIFIED, so watch it."
    if request.purpose is Purpose.TRIAL:
        if request.policy_hash == plan.probe:
            return f"Tries the newest candidate as a gate would, to see whether one is worth holding. {warning}"
        return f"Explores with the newest candidate, and {controller.trials.noise:.0%} of its noise. {warning}"
    assert plan.gate is not None
    test, most = controller.certifier.resumable, plan.gate.max_episodes
    played = len(test.gate.outcomes) if test and plan.goes_on else 0
    known = ledger.label(request.policy_hash) if plan.goes_on or plan.certifies else "a new candidate"
    span = f" Its gate has had {played} of up to {most} episodes." if most > request.episodes else ""
    return f"{'Goes on testing' if played else 'Tests'} {known}. {warning}{span}"


def describe(planned: Round, ledger: Ledger, folder: BatchFolder, policies: Mapping[str, StoredPolicy]) -> Message:
    options, plan, stakes, place = planned.options, planned.plan, planned.plan.stakes, folder.round(planned.number)
    played = {request: policies[request.policy_hash] for request in plan.requests}
    file_of = {request: policy_file(request, plan, ledger, policy) for request, policy in played.items()}
    parts = [
        {
            "policy": file_of[request],
            "policy_hash": request.policy_hash,
            "purpose": request.purpose,
            "episodes": request.episodes,
            "reason": why,
        }
        for request, why in zip(plan.requests, planned.reasons, strict=True)
    ]
    files = sorted({file_of[each] for each in plan.requests if each.purpose.is_a_candidates})
    by_file = {file_of[request]: policy for request, policy in played.items()}
    text = paragraphs(
        f"Round {planned.number} has {counted(options.episodes, 'episode')}. {place / 'plan.csv'} lists them in order.",
        *(f"{part['episodes']} × {part['policy'] or 'your controller alone'}: {part['reason']}" for part in parts),
        _about_controller(by_file, ledger),
        _about_straying(by_file, ledger),
        _about_pilot(plan),
        _about_candidate(planned, ledger),
        _about_account(planned),
        stop_rule(planned, files, has_limits=bool(ledger.settings.limits.observations)),
        "Run each episode once, with its noise file if it has one, and upload every one that you start, also those "
        "that go badly or are stopped.",
        f"Next: twbr batch record {folder.path} FILE...",
    )
    facts = {"round": planned.number, "folder": place, **options.model_dump(), "plan": parts}
    facts["pilot"] = plan.is_pilot
    facts |= {"why_no_candidate": plan.why_no_candidate, "failure_return": stakes and stakes.valuation.failure_return}
    return Message(facts | {key: getattr(stakes, key, None) for key in ("balance", "most_loss", "stop_after")}, text)


def _about_controller(by_file: Mapping[str, StoredPolicy], ledger: Ledger) -> str:
    if all(map(is_self_contained, by_file.values())):
        return ""
    start = f"Start your controller `{next(iter(ledger.priors))}` afresh for every episode."
    alone = " Where plan.csv names no policy, it runs alone." * ("" in by_file)
    corrected = (
        " Where plan.csv names a policy, give that the controller's output as its input `command`, and apply its "
        "`action`. Log the controller's output in every episode, in a column `command` for each action."
    )
    return start + alone + corrected * any(by_file)


def _about_straying(by_file: Mapping[str, StoredPolicy], ledger: Ledger) -> str:
    lag = "Under limits.action_change, an action may also lag behind that." * bool(ledger.settings.limits.action_change)
    sentences = [
        f"{file} {straying(policy.farthest, policy.noise, ledger.action_names)}."
        for file, policy in by_file.items()
        if isinstance(policy, ResidualPolicy) and policy.correction
    ]
    return " ".join([*sentences, lag]).strip() if sentences else ""


def _about_pilot(plan: RoundPlan) -> str:
    if not plan.is_pilot:
        return ""
    episodes = sum(request.episodes for request in plan.requests if request.purpose.is_a_candidates)
    return (
        "This round is a pilot: until candidates have played a round without a failure, they get only "
        f"{counted(episodes, 'episode')}, as many as may still fail (gate.max_failures)."
    )


def _about_candidate(planned: Round, ledger: Ledger) -> str:
    plan, last = planned.plan, planned.plan.requests[-1]
    lacks = "gate" if last.purpose.is_a_candidates else "candidate"
    why_not = f"There is no {lacks}: {plan.why_no_candidate}." if plan.why_no_candidate and planned.number > 1 else ""
    if not last.purpose.is_a_candidates:
        return why_not
    options = (ledger.first_round_of(last.policy_hash) or planned).options
    traits = ["has no noise in its gate"] * (options.deterministic and plan.gate is not None)
    if options.limit is not None:
        traits.append(f"keeps each action within {options.limit:g} of half its range from the prior's")
    return " ".join(filter(None, [why_not, sentence(f"the candidate {', and '.join(traits)}.") * bool(traits)]))


def _about_account(planned: Round) -> str:
    if (stakes := planned.plan.stakes) is None:
        return ""
    balance = f"The account's balance is {stakes.balance:.5g}."
    if not stakes.most_loss:
        return balance
    return (
        f"{balance} This round can lose at most {stakes.most_loss:.5g} of it: that is if every episode that the "
        f"account covers is a total loss, which counts as a return of {stakes.valuation.failure_return:.5g}."
    )
