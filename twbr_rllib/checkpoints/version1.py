"""Bringing up to date what format version 1 stored. docs/checkpoints.md says what becomes of such a run.

Its controller is read as plain records, from which today's is built anew. So the private names here are version 1's.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace as Record
from typing import Any

from twbr_rllib.bounds.betting import BETTING
from twbr_rllib.control.controller import Controller
from twbr_rllib.control.episodes import Outcome, Request
from twbr_rllib.control.online import OnlineController
from twbr_rllib.loop.state import RunState
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.imported import ImportedPolicy, NetworkPolicy
from twbr_rllib.policies.scripted import ScriptedPolicy
from twbr_rllib.records.episodes import Purpose
from twbr_rllib.records.rows import EpisodeRow, GateRow, Verdict
from twbr_rllib.settings.residual import LimitSettings, ResidualSettings

Fields = dict[str, Any]
Rebuild = Callable[[Record, Sequence[EpisodeRow]], Controller]  # from the old controller and the run's episodes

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
    sections = {
        "limits": LimitSettings().model_dump(mode="json"),
        "residual": ResidualSettings().model_dump(mode="json"),
    }
    priors = {name: {"external": False} | prior for name, prior in settings["priors"].items()}
    settings |= {"kl": {"anchor": "prior"} | then["kl"], "replay": {"imagined_mass": 0.0} | then["replay"]}
    settings["audit"] = {"deterministic": False} | settings["audit"]
    return sections | settings | {"gate": added | settings["gate"], "priors": priors}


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
    values["kl"]["anchor"], values["replay"]["imagined_mass"] = "prior", 0.0  # or they would be derived
    return fields


def _adding(**added: Any) -> Callable[[Fields], Fields]:
    return lambda fields: fields | added


# Version 1's tags that have another name now.
_TAGS = {"player": "sampler", "scribe": "logged_episodes"}
_FIELDS: dict[str, Callable[[Fields], Fields]] = {
    "algorithm": _algorithm,
    "episode_row": _adding(counted_return=None, balance=None, takeovers=None),
    "gate_row": _adding(failure_return=None, reason=None),
    "overlap": _adding(tolerance=None),
    "progress_row": _adding(balance=None, failures=None, reach=None, model_trust=None),
    "run": lambda fields: fields | {"sampler": fields["player"]},
    "schedule": _adding(failure_reward=0.0, reach=2.0),
    "scribe": lambda fields: fields | {"gains": {}},
    "stream": _adding(tested=0),
    "transitions": _adding(commands=None, corrections=None, takeovers=None),
    "watch": _adding(missed=0),
}


def upgraded(tag: str, fields: Fields) -> tuple[str, Fields]:
    """One stored object. Version 1 stored each attribute under its private name."""
    return _TAGS.get(tag, tag), _FIELDS.get(tag, dict)(_public(fields))


def _public(fields: Fields) -> Fields:
    return {name.lstrip("_"): value for name, value in fields.items()}


def complete(run: RunState | Fields, learner: Fields, rebuild: Rebuild | None = None) -> RunState:
    """A decoded run of any version, once the settings are known to be its own. The learner's state changes in place."""
    if isinstance(run, RunState):
        return run
    state, old = run["state"], run["state"].controller
    if "replay" in learner:
        learner["replay"]["successes"], learner["transfer"]["forgotten_rows"] = [], 0
    else:
        learner["transfer"] = _public(learner["transfer"]) | {"successes": []}
    rows = state.sampler.rows
    state.controller = new = rebuild(old, rows) if rebuild else _controller(old)
    _take_deployment(old, new, rows)
    new.account.failed = [_outcome(row) for row in rows if row.purpose is Purpose.GATE and row.failed]
    new.settle()  # which opens the account with the allowance
    new.priors.stale = old.survey.stale  # only now, since a stale evaluation opens no account
    if not old.certifier.guaranteed:
        state.progress = [replace(row, certified=False) if row.certified else row for row in state.progress]
    return state


def _controller(old: Record) -> Controller:
    new = OnlineController(old._settings, old.plan.episode_steps, old._prior_hashes)
    for _ in range(old.survey._openings - 1):
        new.priors.start_over(old.survey._start)
    record_priors(old, new, {name: record.outcomes for name, record in old.survey.choice.records.items()})
    take_history(old, new)
    if new.plan.bound == BETTING:  # or the room that a new run keeps at first would bring the last gate at once
        new.certifier.gate_schedule.expect(math.inf, old.steps, old._episodes)
    if new.watch and not old._watch and old.survey.delta_spent and not new.plan.is_bar_measured:
        new.watch = None
        new.notices["unwatched"] = "The drift watch stays off, since no delta was kept back for what follows an alarm."
    return new


def record_priors(old: Record, new: Controller, outcomes: Mapping[str, Sequence[Record]]) -> None:
    """They set the failure return, and then the floor and the bar."""
    for name, own in outcomes.items():
        if own:
            request = Request(Purpose.PRIOR, old._prior_hashes[name], len(own), new.plan.episode_steps, name)
            new.priors.record(request, list(map(_outcome, own)))


def take_history(old: Record, new: Controller) -> None:
    """What was spent, decided and learned."""
    # The priors were paid from delta, which today's plan may give to the gates whole. Every part shares this plan.
    object.__setattr__(new.plan, "gates_delta", old.plan.gates_delta)
    new.schedule, new.watch = old.schedule, old._watch or new.watch
    new.drift_alarms, new.last_alarm = old.drift_alarms, old.last_alarm
    new.notices |= {subject: notice for subject, notice in old.notices.items() if subject != "hopeless"}
    if old._settings.gate.enabled:
        new.notices["upgrade"] = _upgrade_notice(old)

    priors, certifier, gate_schedule = new.priors, new.certifier, new.certifier.gate_schedule
    priors.opening, priors.delta_spent = old.survey.opening, old.survey.delta_spent
    priors.steps_spent = old.survey._steps_spent
    if priors.valuation is not None:
        priors.take_first_episodes()  # they earn the account nothing, which opens only now
        new.schedule.failure_reward = priors.valuation.failure_reward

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
        f"This run was started by an earlier release, and goes on from step {old.steps:,} under this one's rules, "
        "but with the learner's settings that it had. "
        f"{approximate * has_passed}Its floor rests on the priors as they were measured: with noise, where they had it."
    )


def outcomes_of(policy_hash: str, new: Controller, rows: Sequence[EpisodeRow]) -> list[Outcome]:
    """The policy's whole episodes since the last alarm, as they are counted."""
    own = [row for row in rows if row.policy_hash == policy_hash and row.steps > new.last_alarm]
    whole = [_outcome(row) for row in own if row.purpose is not Purpose.AUDIT and not row.cut_short]
    return new.counted(whole) if new.priors.valuation else []


def _take_deployment(old: Record, new: Controller, rows: Sequence[EpisodeRow]) -> None:
    new.steps, new.episodes, new.deployed, new.restart = old.steps, old._episodes, old.deployed, old._restart
    if old.deployed.prior is not None:
        return
    if passed := pass_by_failing(old, old.deployed.policy_hash):
        new.deploy_prior()
        new.certifier.ratchet, new.restart = -math.inf, new.deployed.policy_hash  # the candidate has learned the same
        new.notices["failing"] = (
            f"The policy that was deployed failed in {passed.failures} of its gate's {passed.episodes} episodes, which "
            f"is more often than the prior `{new.schedule.prior}` does. So that prior is deployed again from step "
            f"{old.steps:,}."
        )
    else:
        new.deployed_outcomes = outcomes_of(old.deployed.policy_hash, new, rows)


def pass_by_failing(old: Record, policy_hash: str) -> GateRow | None:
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
