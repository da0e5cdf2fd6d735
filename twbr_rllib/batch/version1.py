"""Bringing a batch folder of format version 1 up to date: its batch.json, and its part of the run's state."""

import json
import re
from collections.abc import Sequence
from types import SimpleNamespace as Record
from typing import Any

from twbr_rllib.batch.control.controller import Certificate, RoundController
from twbr_rllib.batch.wording import passed_how
from twbr_rllib.checkpoints.version1 import outcomes_of, pass_by_failing, record_priors, take_history
from twbr_rllib.records.rows import EpisodeRow
from twbr_rllib.settings.gate import GateSettings, WatchSettings

Fields = dict[str, Any]

# A stored setting that holds one of these is taken to have been left unset. `init` derived `gate.count`, so it stays.
_OLD_DEFAULTS: Fields = {"gate": {"wave": 3, "deterministic": False}, "watch": {"enabled": False}}
_OLD_BOUND = "student"  # where neither a bound nor a range was given
_OLD_CLAIM = re.compile(r"With \S+% confidence, its expected return is not below .*? by more than \S+\. ")


def upgraded(ledger: Fields) -> Fields:
    """In place."""
    settings = json.loads(ledger["identity"]["settings"])
    for section, defaults in (("gate", GateSettings()), ("watch", WatchSettings())):
        for key, old in _OLD_DEFAULTS[section].items():
            if settings[section][key] == old:
                settings[section][key] = getattr(defaults, key)
    gate = settings["gate"] = GateSettings().model_dump(mode="json") | settings["gate"]
    settings["residual"] = {"enabled": False}
    ledger["identity"]["settings"] = json.dumps(settings)
    had_old_bound = gate["bound"] is None and gate["return_range"] is None
    gates = [each["result"]["gate"] for each in ledger["rounds"] if each["result"] and each["result"]["gate"]]
    is_approximate = had_old_bound or gate["bound"] in ("student", "bootstrap")
    is_approximate |= any(not row["guaranteed"] for row in gates)
    failed = {
        entry["slot"]
        for upload in ledger["uploads"]
        for entry in upload["entries"]
        if entry["failed"] and not upload["withdrawal"]
    }
    for planned in ledger["rounds"]:
        if had_old_bound and planned["plan"]["gate"]:
            planned["plan"]["gate"]["bound"] = _OLD_BOUND
        if is_approximate:
            _call_it_approximate(planned)
        if planned["result"]:
            planned["result"]["round_failures"] = sum(slot["number"] in failed for slot in planned["slots"])
    standing = ledger["standing"]
    standing["certified"] &= not is_approximate
    standing["failures"] = sum(each["result"]["round_failures"] for each in ledger["rounds"] if each["result"])
    return ledger | {"format_version": 2}


def _call_it_approximate(planned: Fields) -> None:
    passed = passed_how(certified=False)
    planned["reasons"] = [reason.replace("which is certified", passed) for reason in planned["reasons"]]
    if result := planned["result"]:
        statement = _OLD_CLAIM.sub("", result["statement"])
        result["statement"] = statement.replace("PASSED:", "PASSED, BUT NOT CERTIFIED:")


def round_controller(old: Record, rows: Sequence[EpisodeRow], usual_episodes: int) -> RoundController:
    new = RoundController(old._settings, old.plan.episode_steps, old._prior_hashes, usual_episodes)
    new.round, new.withdrawn_steps = old.round, old._withdrawn_steps
    new.prior_rounds, new.is_learning = old._survey_rounds, old._is_learning
    _record_priors_of_rounds(old, new)
    take_history(old, new)
    if trial := old.certifier._trial:
        new.certifier.gate_schedule.spend_delta(trial.gate.terms.delta)
        new.certifier.gate_schedule.closed |= trial.last
        new.notices["broken off"] = "The gate that the earlier release left open ends with no verdict."
    new.certificates = [
        Certificate(**vars(each), outcomes=tuple(outcomes_of(each.policy_hash, new, rows)))
        for each in old.certificates
        if not pass_by_failing(old, each.policy_hash)
    ]
    return new


def _record_priors_of_rounds(old: Record, new: RoundController) -> None:
    """After a gap in the uploads, only the episodes since then form a sample, and the earlier bounds stand."""
    priors, records = new.priors, old.survey.choice.records
    sample = {name: record.outcomes for name, record in old.survey._at_worst.records.items()}
    earlier = {name: each.outcomes[: len(each.outcomes) - len(sample[name])] for name, each in records.items()}
    has_gap = any(earlier.values())
    for _ in range(old.survey._openings - 1 - has_gap):
        priors.start_over(old.survey._start)
    priors.look_first_at(old.survey._first_look)
    if has_gap:
        record_priors(old, new, earlier)
        for name, record in priors.choice.records.items():
            record.lower, record.upper = min(record.lower, records[name].lower), max(record.upper, records[name].upper)
        priors.bridge_gap()
    record_priors(old, new, sample)
