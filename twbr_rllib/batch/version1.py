"""Bringing a batch.json of format version 1 up to date. `checkpoints/version1.py` does the same for the run's state."""

import json
import re
from typing import Any

from twbr_rllib.batch.wording import passed_how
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
