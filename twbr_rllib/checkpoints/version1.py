"""Bringing up to date what format version 1 stored. docs/checkpoints.md says what becomes of such a run.

Its controller is read as plain records, from which today's is built anew. So the private names here are version 1's.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace as Record
from typing import Any

from twbr_rllib.batch.control.controller import Certificate, RoundController
from twbr_rllib.bounds.betting import BETTING
from twbr_rllib.control.controller import Controller, Deployment
from twbr_rllib.control.messages import Outcome, Request
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.imported import ImportedPolicy, NetworkPolicy
from twbr_rllib.policies.scripted import ScriptedPolicy
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.rows import EpisodeRow, GateRow, Verdict

Fields = dict[str, Any]

# The tags whose objects are read as records.
RECORDS = frozenset(
    {"calendar", "certifier", "controller", "gate", "outcome", "plan", "prior_choice", "prior_record", "requirement"}
    | {"running_lower", "survey", "terms", "trial"}
    | {"abort", "certificate", "gate_size", "round_calendar", "round_certifier", "round_controller", "round_gate"}
    | {"round_survey"}
)

_ADDED_NOISE = 0.1
# Version 1's default, and version 2's.
_DEFAULTS = {
    ("gate", "wave"): (3, 1),
    ("gate", "count"): (20, None),
    ("gate", "deterministic"): (False, True),
    ("watch", "enabled"): (False, True),
    ("audit", "episodes"): (5, None),
}


def is_version_1(settings: Mapping[str, Any]) -> bool:
    """Of a run's settings, as a checkpoint or the runs table holds them."""
    return "trials" not in settings["gate"]


def settings_like(then: Mapping[str, Any], now: Mapping[str, Any]) -> Fields:
    """Version 1 settings, with what sets them apart from `now` only by the change of defaults taken from `now`."""
    settings = dict(then)
    for (section, key), defaults in _DEFAULTS.items():
        if (then[section][key], now[section][key]) == defaults:
            settings[section] = settings[section] | {key: now[section][key]}
    added = {"failure_return": None, "allowance": None, "max_failures": None, "trials": now["gate"]["trials"]}
    return settings | {"gate": added | settings["gate"]}


def as_it_played(prior: Policy) -> Policy:
    """An outside prior without noise, as version 1 loaded it where `noise` was unset."""
    if not isinstance(prior, ImportedPolicy | ScriptedPolicy) or prior.noise != 0:
        return prior
    if isinstance(prior, NetworkPolicy) and prior.has_own_noise:
        return replace(prior, noise=None)
    return replace(prior, noise=_ADDED_NOISE)


def _algorithm(fields: Fields) -> Fields:
    """Its config lists every setting, so the old defaults would otherwise pass for the user's choices."""
    values = fields["config"]["values"]
    for (section, key), (old, new) in _DEFAULTS.items():
        if values[section][key] == old:
            values[section][key] = new
    return fields


def _adding(**added: Any) -> Callable[[Fields], Fields]:
    return lambda fields: fields | added


FIELDS: dict[str, Callable[[Fields], Fields]] = {
    "algorithm": _algorithm,
    "episode_row": _adding(counted_return=None, balance=None),
    "gate_row": _adding(failure_return=None, reason=None),
    "progress_row": _adding(balance=None, failures=None),
    "schedule": _adding(failure_reward=0.0),
    "scribe": lambda fields: fields | {"gains": {}},
    "stream": _adding(tested=0),
    "watch": _adding(_missed=0),
}


def complete(run: Fields, learner: Fields, usual_episodes: int | None = None) -> None:
    """The decoded states, in place, once the settings are known to be theirs. A batch gives the size of its rounds."""
    state, old = run["state"], run["state"].controller
    if not isinstance(old, Record):
        return
    if "replay" in learner:
        learner["replay"]["successes"], learner["transfer"]["forgotten_rows"] = [], 0
    else:
        learner["transfer"]["successes"] = []
    new = _controller(old) if usual_episodes is None else _round_controller(old, usual_episodes)
    _take_deployment(old, new, state.sampler.rows)
    new.account.take_over([_outcome(row) for row in state.sampler.rows if row.purpose is Purpose.GATE and row.failed])
    new.settle()  # which opens the account with the allowance
    new.prior_evaluation.stale = old.survey.stale  # only now, since a stale survey opens no account
    state.controller = new
    if not old.certifier.guaranteed:
        state.progress = [replace(row, certified=False) if row.certified else row for row in state.progress]


def _controller(old: Record) -> Controller:
    new = Controller(old._settings, old.plan.episode_steps, old._prior_hashes)
    for _ in range(old.survey._openings - 1):
        new.prior_evaluation.start_over(old.survey._start)
    _record_priors(old, new, {name: record.outcomes for name, record in old.survey.choice.records.items()})
    _take_history(old, new)
    if new.plan.bound == BETTING:  # or the room that a new run keeps at first would bring the last gate at once
        new.certifier.gate_schedule.expect(math.inf, old.steps, old._episodes)
    if new.watch and not old._watch and old.survey.delta_spent and not new.plan.is_bar_measured:
        new.watch = None
        new.notices["unwatched"] = "The drift watch stays off, since no delta was kept back for what follows an alarm."
    return new


def _round_controller(old: Record, usual_episodes: int) -> RoundController:
    new = RoundController(old._settings, old.plan.episode_steps, old._prior_hashes, usual_episodes)
    new.round = old.round
    new.take_over_rounds(old._withdrawn_steps, old._survey_rounds, is_learning=old._is_learning)
    _record_priors_of_rounds(old, new)
    _take_history(old, new)
    if trial := old.certifier._trial:
        new.certifier.gate_schedule.spend_delta(trial.gate.terms.delta)
        new.certifier.gate_schedule.closed |= trial.last
        new.notices["broken off"] = "The gate that the earlier release left open ends with no verdict."
    return new


def _record_priors(old: Record, new: Controller, outcomes: Mapping[str, Sequence[Record]]) -> None:
    """They set the failure return, and then the floor and the bar."""
    for name, own in outcomes.items():
        if own:
            request = Request(Purpose.PRIOR, old._prior_hashes[name], len(own), new.plan.episode_steps, name)
            new.prior_evaluation.record(request, list(map(_outcome, own)))


def _record_priors_of_rounds(old: Record, new: RoundController) -> None:
    """After a gap in the uploads, only the episodes since then form a sample, and the earlier bounds stand."""
    prior_evaluation, records = new.prior_evaluation, old.survey.choice.records
    sample = {name: record.outcomes for name, record in old.survey._at_worst.records.items()}
    earlier = {name: each.outcomes[: len(each.outcomes) - len(sample[name])] for name, each in records.items()}
    has_gap = any(earlier.values())
    for _ in range(old.survey._openings - 1 - has_gap):
        prior_evaluation.start_over(old.survey._start)
    prior_evaluation.look_first_at(old.survey._first_look)
    if has_gap:
        _record_priors(old, new, earlier)
        for name, record in prior_evaluation.choice.records.items():
            record.lower, record.upper = min(record.lower, records[name].lower), max(record.upper, records[name].upper)
        prior_evaluation.bridge_gap()
    _record_priors(old, new, sample)


def _take_history(old: Record, new: Controller) -> None:
    """What was spent, decided and learned."""
    # The priors were paid from delta, which today's plan may give to the gates whole. Every part shares this plan.
    object.__setattr__(new.plan, "gates_delta", old.plan.gates_delta)
    new.schedule, new.watch = old.schedule, old._watch or new.watch
    new.drift_alarms, new.last_alarm = old.drift_alarms, old.last_alarm
    new.notices |= {subject: notice for subject, notice in old.notices.items() if subject != "hopeless"}
    if old._settings.gate.enabled:
        new.notices["upgrade"] = _upgrade_notice(old)

    prior_evaluation, certifier, gate_schedule = new.prior_evaluation, new.certifier, new.certifier.gate_schedule
    prior_evaluation.opening, prior_evaluation.delta_spent = old.survey.opening, old.survey.delta_spent
    prior_evaluation.steps_spent = old.survey._steps_spent
    if prior_evaluation.valuation is not None:
        prior_evaluation.take_first_episodes()  # they earn the account nothing, which opens only now
        new.schedule.failure_reward = prior_evaluation.valuation.failure_reward

    certifier.decisions, certifier.ratchet = old.certifier.decisions, old.certifier.ratchet
    certifier.guaranteed &= not certifier.is_void
    then = old.certifier.calendar
    for _ in range(then._held):
        gate_schedule.spend_delta(0.0)
    gate_schedule.delta_spent, gate_schedule.closed = then.delta_spent, then.closed or gate_schedule.closed
    gate_schedule.spend_steps(then._steps_spent)
    gate_schedule.wait_from(then._waiting_since)


def _upgrade_notice(old: Record) -> str:
    approximate = (
        f"What it passed until then, under the {old.plan.bound.name} bound, is approximate and not certified. "
    )
    has_passed = any(row.verdict is Verdict.PASS and not row.guaranteed for row in old.certifier.decisions)
    return (
        f"This run was started by an earlier release, and goes on from step {old.steps:,} under this one's rules. "
        f"{approximate * has_passed}Its floor rests on the priors as they were measured: with noise, where they had it."
    )


def _take_deployment(old: Record, new: Controller, rows: Sequence[EpisodeRow]) -> None:
    whole = [row for row in rows if row.purpose is not Purpose.AUDIT and not row.cut_short]

    def outcomes_of(policy_hash: str) -> list[Outcome]:
        own = (row for row in whole if row.policy_hash == policy_hash and row.steps > old.last_alarm)
        return (
            [valuation.counted(_outcome(row)) for row in own] if (valuation := new.prior_evaluation.valuation) else []
        )

    new.deployed, restart, prior = old.deployed, old._restart, new.schedule.prior
    if old.deployed.prior is None and (passed := _pass_by_failing(old, old.deployed.policy_hash)):
        new.deployed, new.certifier.ratchet = Deployment(old._prior_hashes[prior], prior), -math.inf
        restart = new.deployed.policy_hash  # the candidate has learned the same
        new.notices["failing"] = (
            f"The policy that was deployed failed in {passed.failures} of its gate's {passed.episodes} episodes, which "
            f"is more often than the prior `{prior}` does. So that prior is deployed again from step {old.steps:,}."
        )
    elif isinstance(new, RoundController):
        new.certificates = [
            Certificate(
                each.policy_hash, each.gate_rounds, each.bar_rounds, each.ratchet, tuple(outcomes_of(each.policy_hash))
            )
            for each in old.certificates
            if not _pass_by_failing(old, each.policy_hash)
        ]
    new.take_over(
        old.steps, old._episodes, [] if new.deployed.prior else outcomes_of(new.deployed.policy_hash), restart
    )


def _pass_by_failing(old: Record, policy_hash: str) -> GateRow | None:
    """The policy's approximate pass, if it failed more often than the prior. A declared limit replaces that test."""
    passes = [row for row in old.certifier.decisions if row.verdict is Verdict.PASS and row.policy_hash == policy_hash]
    if not passes or passes[-1].guaranteed or old._settings.gate.max_failure_rate is not None:
        return None
    prior = list(map(_outcome, old.survey.choice.records[old.schedule.prior].outcomes))
    prior_rate = sum(one.failed and not one.is_aborted for one in prior) / max(len(prior), 1)
    return passes[-1] if passes[-1].failures / passes[-1].episodes > prior_rate else None


def _outcome(old: Record | EpisodeRow) -> Outcome:
    """The median reward was not kept, so the mean stands for it."""
    return Outcome(
        old.episode_return,
        old.length,
        old.cost,
        old.failed,
        early_return=getattr(old, "early_return", 0.0),
        median_reward=old.episode_return / old.length if old.failed else 0.0,
        best_return=getattr(old, "best_return", None),
    )
